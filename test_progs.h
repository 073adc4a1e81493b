/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The part of upstream's test_progs.h that tests may use. Add nothing that
 * upstream lacks: prog_tests/ and helpers/ must also build in a kernel tree.
 */
#ifndef __TEST_PROGS_H
#define __TEST_PROGS_H

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include <linux/bpf.h>
#include <bpf/bpf.h>
#include <bpf/bpf_endian.h>
#include <bpf/libbpf.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))

/* Ends any open subtest. Returns false if this one was not selected. */
bool test__start_subtest(const char *name);
void test__end_subtest(void);
void test__skip(void);
void test__fail(void);
void test__force_log(void);

/* What the macros expand to. It logs the outcome, fails the test unless ok, and keeps errno. */
__attribute__((format(printf, 4, 5))) void __test__check(bool ok, const char *func,
							 const char *name, const char *format, ...);

#define PRINT_FAIL(format...)                              \
	({                                                 \
		test__fail();                              \
		printf("%s:FAIL:%d ", __func__, __LINE__); \
		printf(format);                            \
	})

#define __ASSERT(condition, name, format...)                 \
	({                                                   \
		bool __ok = (condition);                     \
		__test__check(__ok, __func__, name, format); \
		__ok;                                        \
	})

#define __ASSERT_ORDER(actual, op, expected, name)                                      \
	({                                                                              \
		typeof(actual) __actual = (actual);                                     \
		typeof(expected) __expected = (expected);                               \
		__ASSERT(__actual op __expected, name, "actual %lld, expected %s %lld", \
			 (long long)__actual, #op, (long long)__expected);              \
	})

#define __ASSERT_STRINGS(actual, expected, condition, name)                                    \
	({                                                                                     \
		const char *__actual = (actual), *__expected = (expected);                     \
		__ASSERT(condition, name, "actual '%s', expected '%s'", __actual, __expected); \
	})

#define __ASSERT_STATUS(status, condition, name)                                   \
	({                                                                         \
		long long __status = (status);                                     \
		__ASSERT(condition, name, "got %lld (errno %d)", __status, errno); \
	})

#define __ASSERT_POINTER(pointer, condition, name)                                \
	({                                                                        \
		const void *__pointer = (pointer);                                \
		__ASSERT(condition, name, "got %p (errno %d)", __pointer, errno); \
	})

#define ASSERT_TRUE(actual, name) __ASSERT(actual, name, "got false")
#define ASSERT_FALSE(actual, name) __ASSERT(!(actual), name, "got true")
#define ASSERT_FAIL(format...) __ASSERT(false, "", format)

#define ASSERT_EQ(actual, expected, name) __ASSERT_ORDER(actual, ==, expected, name)
#define ASSERT_NEQ(actual, expected, name) __ASSERT_ORDER(actual, !=, expected, name)
#define ASSERT_LT(actual, expected, name) __ASSERT_ORDER(actual, <, expected, name)
#define ASSERT_LE(actual, expected, name) __ASSERT_ORDER(actual, <=, expected, name)
#define ASSERT_GT(actual, expected, name) __ASSERT_ORDER(actual, >, expected, name)
#define ASSERT_GE(actual, expected, name) __ASSERT_ORDER(actual, >=, expected, name)

#define ASSERT_STREQ(actual, expected, name) \
	__ASSERT_STRINGS(actual, expected, !strcmp(__actual, __expected), name)
#define ASSERT_STRNEQ(actual, expected, len, name) \
	__ASSERT_STRINGS(actual, expected, !strncmp(__actual, __expected, len), name)
#define ASSERT_HAS_SUBSTR(text, part, name) \
	__ASSERT_STRINGS(text, part, strstr(__actual, __expected), name)

#define ASSERT_OK(status, name) __ASSERT_STATUS(status, __status == 0, name)
#define ASSERT_ERR(status, name) __ASSERT_STATUS(status, __status < 0, name)
#define ASSERT_OK_FD(fd, name) __ASSERT_STATUS(fd, __status >= 0, name)

#define ASSERT_NULL(pointer, name) __ASSERT_POINTER(pointer, !__pointer, name)
#define ASSERT_OK_PTR(pointer, name) \
	__ASSERT_POINTER(pointer, __pointer && !libbpf_get_error(__pointer), name)
#define ASSERT_ERR_PTR(pointer, name) \
	__ASSERT_POINTER(pointer, !__pointer || libbpf_get_error(__pointer), name)

#endif /* __TEST_PROGS_H */
