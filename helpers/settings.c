// SPDX-License-Identifier: GPL-2.0
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "counter.h"
#include "settings.h"

#define DEFAULT_BUDGET 7
#define DEFAULT_COUNTERS "cycles,instructions,branch-misses"
#define MAX_BUDGET 3600

static bool parse_seconds(const char *text, double *seconds)
{
	char *end;

	*seconds = strtod(text, &end);
	if (*end == 's')
		end++;
	end += strspn(end, " \t\r\n");
	return !*end && *seconds > 0 && *seconds <= MAX_BUDGET;
}

const char *settings__read(struct settings *settings)
{
	const char *budget = getenv(SETTING_BUDGET), *type = getenv(SETTING_PROG_TYPE);
	const char *probe = getenv(SETTING_PROBE);
	const char *counters = getenv(SETTING_COUNTERS) ?: DEFAULT_COUNTERS;
	static char problem[200];

	*settings = (struct settings){
		.budget = DEFAULT_BUDGET,
		.xdp = type && !strcasecmp(type, "xdp"),
		.probe = probe,
		.counters = counter__parse_list(counters),
	};
	if (budget && !parse_seconds(budget, &settings->budget))
		snprintf(problem, sizeof(problem),
			 "--budget (%s) takes seconds above 0 and up to %d, such as 2.5, not '%s'",
			 SETTING_BUDGET, MAX_BUDGET, budget);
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
	else
		return NULL;
	return problem;
}
