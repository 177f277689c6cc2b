#include "ctl/output/units.h"
#include "ctl/output/histogram.h"
#include "ctl/output/terminal.h"

#include <check.h>
#include <locale.h>
#include <stdlib.h>

#define expect_text(formatted, wanted)                                                             \
	do {                                                                                       \
		struct quantity got = (formatted);                                                 \
		ck_assert_str_eq(got.text, wanted);                                                \
	} while (0)

START_TEST(quantities_keep_three_digits_at_the_edge_of_a_unit)
{
	expect_text(format_bytes(0), "0 B");
	expect_text(format_bytes(1023), "1023 B");
	expect_text(format_bytes(1024), "1 KiB");
	expect_text(format_bytes(1023 << 10), "0.999 MiB");
	expect_text(format_bytes(UINT64_MAX), "16 EiB");
	expect_text(format_rate(999.6e6, "B"), "1 GB/s");
	expect_text(format_duration(84200), "84.2 us");
	expect_text(format_duration(999999999), "1 s");
	expect_text(format_duration(15120 * NS_PER_S), "4h 12m");
	expect_text(format_age(0), "never");
	expect_text(format_age(1), "now");
	expect_text(format_age(41900 * NS_PER_MS), "41 s ago");
	expect_text(format_share(1, 5000), "0.02%");
	expect_text(format_share(0, 0), "-");
}
END_TEST

START_TEST(sizes_and_times_read_with_or_without_a_unit)
{
	static const char *const bad[] = { "", "-1", "KiB", "1 parsec", "1e30", "nan", " 1" };
	uint64_t value;

	ck_assert(parse_size("512", &value) && value == 512);
	ck_assert(parse_size("1.5 kib", &value) && value == 1536);
	ck_assert(parse_size("1G", &value) && value == 1 << 30);
	ck_assert(parse_size("2MB", &value) && value == 2 << 20);
	ck_assert(parse_duration("1min", &value) && value == 60 * NS_PER_S);
	ck_assert(parse_duration("2", &value) && value == 2 * NS_PER_S);
	ck_assert(parse_duration("0.3s", &value) && value == 300 * NS_PER_MS);
	ck_assert(parse_duration("5ms", &value) && value == 5 * NS_PER_MS);
	for (size_t i = 0; i < sizeof(bad) / sizeof(*bad); i++)
		ck_assert_msg(!parse_size(bad[i], &value) && !parse_duration(bad[i], &value),
			      "took \"%s\"", bad[i]);
}
END_TEST

START_TEST(a_percentile_is_within_one_percent_at_every_scale)
{
	static struct histogram histogram;
	uint64_t step = UINT64_C(1) << _i;

	histogram = (struct histogram){ 0 };
	for (uint64_t i = 1; i <= 1000; i++)
		histogram_add(&histogram, i * step);
	for (uint64_t rank = 125; rank <= 1000; rank += 125) {
		uint64_t found = histogram_percentile(&histogram, (double)rank / 1000);

		ck_assert_uint_ge(found, rank * step);
		ck_assert_uint_le(found, rank * step + rank * step / 100);
	}
	ck_assert_uint_eq(histogram_percentile(&histogram, 1), 1000 * step);
	ck_assert_uint_eq(histogram_count_below(&histogram, 512 * step), 511);
}
END_TEST

START_TEST(only_visible_characters_stay_as_they_are)
{
	setlocale(LC_CTYPE, "C.UTF-8");
	char *shown = printable("é語\033[2J\n\xc2\x9b\xe2\x80\x8f\xff\xc3");

	ck_assert_str_eq(shown, "é語\\x1b[2J\\x0a\\xc2\\x9b\\xe2\\x80\\x8f\\xff\\xc3");
	ck_assert_int_eq(printable_width("é語"), 3);
	free(shown);
}
END_TEST

int main(void)
{
	Suite *suite = suite_create("ctl");
	TCase *tests = tcase_create("units");

	tcase_set_timeout(tests, 60);
	tcase_add_test(tests, quantities_keep_three_digits_at_the_edge_of_a_unit);
	tcase_add_test(tests, sizes_and_times_read_with_or_without_a_unit);
	tcase_add_loop_test(tests, a_percentile_is_within_one_percent_at_every_scale, 0, 54);
	tcase_add_test(tests, only_visible_characters_stay_as_they_are);
	suite_add_tcase(suite, tests);

	SRunner *runner = srunner_create(suite);
	srunner_run_all(runner, CK_ENV);
	int failed = srunner_ntests_failed(runner);
	srunner_free(runner);
	return failed != 0;
}
