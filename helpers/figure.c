// SPDX-License-Identifier: GPL-2.0
/* The one way out for a figure, so that none leaves without its source. */
#include <test_progs.h>

#include "figure.h"
#include "machine.h"
#include "results.h"
#include "stats.h"
#include "summary.h"

static const char *source_of(const struct figure *figure)
{
	if (machine__clock() == CLOCK_KIND_REAL)
		return "native";
	if (machine__clock() == CLOCK_KIND_ICOUNT && !strcmp(figure->unit, "insns"))
		return "insns";
	return NULL;
}

static void write_record(const struct figure *figure, const double *values, size_t n)
{
	struct record record;
	struct json *json = record__begin(&record, "samples", figure->test);
	size_t i;

	json__string(json, "case", figure->name);
	json__string(json, "prog_type", figure->prog_type);
	json__string(json, "jump", figure->jump);
	json__string(json, "source", source_of(figure));
	json__string(json, "unit", figure->unit);
	json__number(json, "resolution", figure->resolution);
	json__number(json, "dropped", figure->dropped);
	json__bool(json, "headline", figure->headline);
	json__open(json, "values", '[');
	for (i = 0; i < n; i++)
		json__number(json, NULL, values[i]);
	json__close(json, ']');
	record__end(&record);
}

static void print_heading(const struct figure *figure)
{
	static const char *previous;

	if (previous && !strcmp(previous, figure->test))
		return;
	previous = figure->test;
	summary__line("\n%s (%s, %s)", figure->test, figure->prog_type, source_of(figure));
}

static void print_row(const struct figure *figure, const double *sorted, size_t n)
{
	struct estimate e = stats__estimate(sorted, n);
	char row[200], interval[64] = "", dropped[64] = "";

	if (e.bounded)
		snprintf(interval, sizeof(interval), " [%.2f, %.2f] n=%zu",
			 MIN(e.low, e.median - figure->resolution),
			 MAX(e.high, e.median + figure->resolution), n);
	if (figure->dropped)
		snprintf(dropped, sizeof(dropped), ", %u interrupted and dropped", figure->dropped);
	snprintf(row, sizeof(row), "%-20s %-11s %8.2f %s%s%s", figure->name, figure->jump ?: "",
		 e.median, figure->unit, interval, dropped);

	if (e.bounded)
		printf("%s; p5 %.2f, p25 %.2f, p75 %.2f, p95 %.2f\n", row,
		       stats__quantile(sorted, n, 0.05), stats__quantile(sorted, n, 0.25),
		       stats__quantile(sorted, n, 0.75), stats__quantile(sorted, n, 0.95));
	else
		printf("%s\n", row);
	if (figure->headline) {
		print_heading(figure);
		summary__line("  %s", row);
	}
}

void figure__report(struct figure figure, const double *values, size_t n)
{
	double *sorted;

	summary__introduce();
	if (!source_of(&figure) || !n)
		return;
	sorted = malloc(n * sizeof(*sorted));
	if (!sorted) {
		PRINT_FAIL("no memory for %zu samples\n", n);
		return;
	}
	write_record(&figure, values, n);
	memcpy(sorted, values, n * sizeof(*sorted));
	stats__sort(sorted, n);
	print_row(&figure, sorted, n);
	free(sorted);
}

void figure__report_case(struct figure figure, const struct samples *samples, size_t idx)
{
	figure.dropped = samples->dropped[idx];
	figure__report(figure, samples__of(samples, idx), samples->nr_loads);
}

void figure__report_delta(struct figure figure, const struct samples *samples, size_t a, size_t b,
			  unsigned int divisor)
{
	double *deltas = calloc(samples->nr_loads, sizeof(*deltas));
	size_t i;

	if (!deltas) {
		PRINT_FAIL("no memory for %zu samples\n", samples->nr_loads);
		return;
	}
	for (i = 0; i < samples->nr_loads; i++)
		deltas[i] = (samples__of(samples, a)[i] - samples__of(samples, b)[i]) / divisor;
	figure.dropped = samples->dropped[a] + samples->dropped[b];
	figure.resolution /= divisor;
	figure__report(figure, deltas, samples->nr_loads);
	free(deltas);
}
