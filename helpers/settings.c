// SPDX-License-Identifier: GPL-2.0
#include <strings.h>
#include <test_progs.h>

#include "counter.h"
#include "settings.h"

#define DEFAULT_BUDGET 7
#define DEFAULT_COUNTERS "cycles,instructions,branch-misses"
#define DEFAULT_GRAPHS 1000
#define MAX_DIGITS 18 /* so that a seed and a count add up within 64 bits */

bool settings__parse_seconds(const char *text, double *seconds)
{
	char *end;

	*seconds = strtod(text, &end);
	if (*end == 's')
		end++;
	end += strspn(end, " \t\r\n");
	return !*end && *seconds > 0 && *seconds <= MAX_SECONDS;
}

static bool parse_whole(const char *text, unsigned long long *number)
{
	size_t digits = strspn(text, "0123456789");

	*number = strtoull(text, NULL, 10);
	return digits && digits <= MAX_DIGITS && !text[digits];
}

const char *settings__read(struct settings *settings)
{
	const char *budget = getenv(SETTING_BUDGET), *type = getenv(SETTING_PROG_TYPE);
	const char *probe = getenv(SETTING_PROBE);
	const char *counters = getenv(SETTING_COUNTERS) ?: DEFAULT_COUNTERS;
	const char *graphs = getenv(SETTING_FUZZ), *seed = getenv(SETTING_SEED);
	const char *keep = getenv(SETTING_KEEP_DATA) ?: "0";
	static char problem[200];

	*settings = (struct settings){
		.budget = DEFAULT_BUDGET,
		.xdp = type && !strcasecmp(type, "xdp"),
		.probe = probe,
		.counters = counter__parse_list(counters),
		.graphs = DEFAULT_GRAPHS,
		.seed = 1,
	};
	if (budget && !settings__parse_seconds(budget, &settings->budget))
		snprintf(problem, sizeof(problem),
			 "--budget (%s) takes seconds above 0 and up to %d, such as 2.5, not '%s'",
			 SETTING_BUDGET, MAX_SECONDS, budget);
	else if (type && !settings->xdp && strcasecmp(type, "tc") != 0)
		snprintf(problem, sizeof(problem), "--prog-type (%s) takes tc or xdp, not '%s'",
			 SETTING_PROG_TYPE, type);
	else if (probe && strcmp(probe, "kprobe") != 0 && strcmp(probe, "fentry") != 0)
		snprintf(problem, sizeof(problem), "--probe (%s) takes kprobe or fentry, not '%s'",
			 SETTING_PROBE, probe);
	else if (!settings->counters)
		snprintf(problem, sizeof(problem),
			 "--counters (%s) takes a list from %s,task-clock, not '%s'",
			 SETTING_COUNTERS, DEFAULT_COUNTERS, counters);
	else if (graphs && (!parse_whole(graphs, &settings->graphs) || !settings->graphs))
		snprintf(problem, sizeof(problem),
			 "--fuzz (%s) takes a number of graphs, from 1, not '%s'", SETTING_FUZZ,
			 graphs);
	else if (seed && !parse_whole(seed, &settings->seed))
		snprintf(problem, sizeof(problem),
			 "--seed (%s) takes a whole number of up to %d digits, not '%s'",
			 SETTING_SEED, MAX_DIGITS, seed);
	else if (strcmp(keep, "0") != 0 && strcmp(keep, "1") != 0 &&
		 strcmp(keep, KEEP_FOR_REPLAY) != 0)
		snprintf(problem, sizeof(problem), "%s takes 0 or 1, not '%s'", SETTING_KEEP_DATA,
			 keep);
	else
		return NULL;
	return problem;
}

bool settings__load(struct settings *settings)
{
	const char *problem = settings__read(settings);

	if (problem)
		PRINT_FAIL("%s\n", problem);
	return !problem;
}
