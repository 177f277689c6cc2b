#include "ctl/output/table.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum { COLUMNS_MAX = 12, GAP = 2 };

struct cell {
	char *text;
	int width;
	enum tint tint;
};

struct column {
	int width;
	bool to_right;
};

struct table {
	struct column columns[COLUMNS_MAX];
	size_t column_count;
	struct cell *cells;
	size_t count, capacity;
};

void sort_rows(void *pointers, size_t count, int (*compare)(const void *, const void *))
{
	if (count)
		qsort(pointers, count, sizeof(void *), compare);
}

struct table *table_new(const char *headings)
{
	struct table *table = allocated(calloc(1, sizeof(*table)));

	do {
		bool to_right = *headings == '>';
		int len = (int)strcspn(headings, " ");

		assert(table->column_count < COLUMNS_MAX);
		table->columns[table->column_count++].to_right = to_right;
		table_add(table, "%.*s", len - to_right, headings + to_right);
		table_tint(table, TINT_BOLD);
		headings += len;
	} while (*headings++);
	return table;
}

void table_add(struct table *table, const char *format, ...)
{
	struct column *column = &table->columns[table->count % table->column_count];
	va_list arguments;

	if (table->count == table->capacity) {
		table->capacity = 2 * table->capacity + COLUMNS_MAX;
		table->cells =
			allocated(reallocarray(table->cells, table->capacity, sizeof(struct cell)));
	}
	va_start(arguments, format);
	char *text = printable_format(format, arguments);
	va_end(arguments);

	int width = printable_width(text);
	column->width = MAX(column->width, width);
	table->cells[table->count++] = (struct cell){ text, width, TINT_NONE };
}

void table_add_text(struct table *table, const char *text)
{
	table_add(table, "%s", *text ? text : "-");
}

void table_tint(struct table *table, enum tint tint)
{
	table->cells[table->count - 1].tint = tint;
}

static void print_cell(const struct cell *cell, const struct column *column, bool ends_row)
{
	int padding = column->width - cell->width;

	printf("%*s", column->to_right ? padding : 0, "");
	put_tinted(cell->tint, cell->text);
	if (ends_row)
		putchar('\n');
	else
		printf("%*s", column->to_right ? GAP : GAP + padding, "");
}

void table_finish(struct table *table, const char *before)
{
	bool has_rows = table->count > table->column_count;

	if (has_rows)
		fputs(before, stdout);
	for (size_t i = 0; i < table->count; i++) {
		size_t column = i % table->column_count;

		if (has_rows)
			print_cell(&table->cells[i], &table->columns[column],
				   column + 1 == table->column_count);
		free(table->cells[i].text);
	}
	free(table->cells);
	free(table);
}
