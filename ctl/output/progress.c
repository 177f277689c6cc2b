#include "ctl/output/progress.h"
#include "ctl/output/terminal.h"
#include "ctl/output/units.h"

#include <sys/param.h>

static void draw(struct progress *progress, uint64_t time_ns)
{
	uint64_t elapsed_ns = MAX(time_ns - progress->started_ns, 1);
	double rate = (double)progress->bytes * NS_PER_S / (double)elapsed_ns;
	char share[64] = "";

	if (progress->total && progress->bytes <= progress->total)
		snprintf(share, sizeof(share), " of %s (%u%%)", format_bytes(progress->total).text,
			 (unsigned)(100.0 * (double)progress->bytes / (double)progress->total));
	fprintf(stderr, "\r%s%s in %s, %s\033[K", format_bytes(progress->bytes).text, share,
		format_duration(elapsed_ns).text, format_rate(rate, "B").text);
	progress->drawn_ns = time_ns;
}

struct progress progress_start(bool wanted, uint64_t total)
{
	uint64_t time_ns = now_ns();

	return (struct progress){ wanted && is_terminal(stderr), 0, total, time_ns, time_ns };
}

void progress_add(struct progress *progress, uint64_t bytes)
{
	progress->bytes += bytes;
	if (progress->shown && now_ns() - progress->drawn_ns >= PROGRESS_EVERY_MS * NS_PER_MS)
		draw(progress, now_ns());
}

void progress_finish(struct progress *progress)
{
	if (!progress->shown)
		return;
	draw(progress, now_ns());
	fputc('\n', stderr);
	progress->shown = false;
}
