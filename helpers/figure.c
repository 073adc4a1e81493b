// SPDX-License-Identifier: GPL-2.0
/* The one way out for a figure, so that none leaves without its source. */
#include <test_progs.h>

#include "figure.h"
#include "machine.h"
#include "results.h"
#include "steadiness.h"
#include "summary.h"

const char *figure__source(const struct figure *figure)
{
	if (machine__clock() == CLOCK_KIND_REAL)
		return "native";
	if (machine__clock() == CLOCK_KIND_ICOUNT && !strcmp(figure->unit, "insns"))
		return "insns";
	return NULL;
}

const char *figure__name(const struct figure *figure)
{
	static char name[CASE_NAME_LEN];

	return case__name(&figure->id, name);
}

static struct json *begin_record(struct record *record, const char *type,
				 const struct figure *figure)
{
	struct json *json = record__begin(record, type, figure->test);

	json__string(json, "case", figure__name(figure));
	case__write(&figure->id, json);
	json__string(json, "prog_type", figure->prog_type);
	json__string(json, "jump", figure->jump);
	json__string(json, "source", figure__source(figure));
	json__string(json, "unit", figure->unit);
	return json;
}

/* Its mark and its caveat together, until the next call. */
static const char *all_caveats(const struct figure *figure)
{
	static char words[256];

	snprintf(words, sizeof(words), "%s%s%s", figure->mark ?: "",
		 figure->mark && figure->caveat ? "; " : "", figure->caveat ?: "");
	return words;
}

static void write_record(const struct figure *figure, const double *values, size_t n)
{
	struct record record;
	struct json *json = begin_record(&record, "samples", figure);
	size_t i;

	json__number(json, "resolution", figure->resolution);
	json__number(json, "dropped", figure->dropped);
	json__bool(json, "headline", figure->headline);
	if (*all_caveats(figure))
		json__string(json, "caveat", all_caveats(figure));
	json__open(json, "values", '[');
	for (i = 0; i < n; i++)
		json__number(json, NULL, values[i]);
	json__close(json, ']');
	record__end(&record);
}

void figure__heading(const struct figure *figure)
{
	static const char *previous;

	if (previous && !strcmp(previous, figure->test))
		return;
	previous = figure->test;
	summary__introduce();
	summary__line("\n%s (%s, %s)", figure->test, figure->prog_type,
		      figure__source(figure) ?: "emulated: checked, and not timed");
}

static struct estimate print_row(const struct figure *figure, const double *sorted, size_t n)
{
	struct estimate e = stats__estimate(sorted, n);
	char row[1400], interval[64] = "", dropped[64] = "";

	if (e.bounded) {
		e.low = MIN(e.low, e.median - figure->resolution);
		e.high = MAX(e.high, e.median + figure->resolution);
		/* A chain and its merged form may differ either way, but a hop takes some time. */
		if (figure->id.key && e.median >= 0)
			e.low = MAX(e.low, 0);
		snprintf(interval, sizeof(interval), " [%.2f, %.2f] n=%zu", e.low, e.high, n);
	}
	if (figure->dropped)
		snprintf(dropped, sizeof(dropped), ", %u interrupted and dropped", figure->dropped);
	snprintf(row, sizeof(row), "%-*s %-11s %8.2f %s%s%s%s%s", MAX(figure->name_width, 27),
		 figure__name(figure), figure->jump ?: "", e.median, figure->unit, interval,
		 dropped, *all_caveats(figure) ? "; " : "", all_caveats(figure));

	if (e.bounded)
		printf("%s; p5 %.2f, p25 %.2f, p75 %.2f, p95 %.2f\n", row,
		       stats__quantile(sorted, n, 0.05), stats__quantile(sorted, n, 0.25),
		       stats__quantile(sorted, n, 0.75), stats__quantile(sorted, n, 0.95));
	else
		printf("%s\n", row);
	if (figure->headline && !figure->tabulated) {
		figure__heading(figure);
		summary__line("  %s", row);
	}
	return e;
}

/* Say what a mark means, under the first figure that has it. */
static void explain_mark(const struct figure *figure)
{
	static const char *explained;

	if (!figure->mark || !figure->headline || figure->mark == explained)
		return;
	explained = figure->mark;
	summary__line("  %s: %s", figure->mark, steadiness__explain(figure->mark));
}

struct estimate figure__report(struct figure figure, const double *values, size_t n)
{
	struct estimate e = {};
	double *sorted;

	summary__introduce();
	if (!figure__source(&figure) || !n)
		return e;
	sorted = malloc(n * sizeof(*sorted));
	if (!sorted) {
		PRINT_FAIL("no memory for %zu samples\n", n);
		return e;
	}
	write_record(&figure, values, n);
	memcpy(sorted, values, n * sizeof(*sorted));
	stats__sort(sorted, n);
	e = print_row(&figure, sorted, n);
	explain_mark(&figure);
	free(sorted);
	return e;
}

struct estimate figure__report_case(struct figure figure, const struct samples *samples, size_t idx)
{
	figure.dropped = samples->dropped[idx];
	figure.mark = samples->mark;
	return figure__report(figure, samples__of(samples, idx), samples->nr_loads);
}

struct estimate figure__report_delta(struct figure figure, const struct samples *samples, size_t a,
				     size_t b, unsigned int divisor)
{
	double *deltas = calloc(samples->nr_loads, sizeof(*deltas));
	struct estimate e = {};
	size_t i;

	if (!deltas) {
		PRINT_FAIL("no memory for %zu samples\n", samples->nr_loads);
		return e;
	}
	for (i = 0; i < samples->nr_loads; i++)
		deltas[i] = (samples__of(samples, a)[i] - samples__of(samples, b)[i]) / divisor;
	figure.dropped = samples->dropped[a] + samples->dropped[b];
	figure.mark = samples->mark;
	figure.resolution /= divisor;
	e = figure__report(figure, deltas, samples->nr_loads);
	free(deltas);
	return e;
}

static void print_bins(const struct figure *figure, const struct histogram *h, size_t first,
		       size_t end)
{
	static const char bar[] = "########################################";
	unsigned long long most = 1;
	size_t i;

	for (i = first; i < end; i++)
		most = MAX(most, h->counts[i]);
	printf("%s, in %s:\n", figure__name(figure), figure->unit);
	for (i = first; i < end; i++)
		if (h->counts[i])
			printf("  [%8llu, %8llu) %10llu %.*s\n", histogram__edge(h, i),
			       histogram__edge(h, i + 1), h->counts[i],
			       (int)(h->counts[i] * strlen(bar) / most), bar);
}

void figure__report_histogram(struct figure figure, const struct histogram *h)
{
	size_t first = 0, end = HISTOGRAM_BINS, i;
	struct record record;
	struct json *json;

	while (first < end && !h->counts[first])
		first++;
	while (first < end && !h->counts[end - 1])
		end--;
	if (!figure__source(&figure) || first == end)
		return;

	json = begin_record(&record, "histogram", &figure);
	json__open(json, "edges", '[');
	for (i = first; i <= end; i++)
		json__number(json, NULL, (double)histogram__edge(h, i));
	json__close(json, ']');
	json__open(json, "counts", '[');
	for (i = first; i < end; i++)
		json__number(json, NULL, (double)h->counts[i]);
	json__close(json, ']');
	record__end(&record);
	print_bins(&figure, h, first, end);
}
