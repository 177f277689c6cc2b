/* A table of text whose columns are as wide as their widest cell. Cells fill it row by row. */
#pragma once

#include "ctl/output/terminal.h"

struct table;

/* qsort() for a report's array of pointers, which is NULL if it is empty. */
void sort_rows(void *pointers, size_t count, int (*compare)(const void *, const void *));

/* @headings are separated by spaces. One that starts with ">" aligns its column to the right. */
struct table *table_new(const char *headings);
void table_add(struct table *table, const char *format, ...) PRINTF_LIKE(2);
/* Adds @text, or "-" if it is empty. */
void table_add_text(struct table *table, const char *text);
/* Colours the cell that was added last. */
void table_tint(struct table *table, enum tint tint);
/* Prints @before and the table, unless it has no row, and frees it. */
void table_finish(struct table *table, const char *before);
