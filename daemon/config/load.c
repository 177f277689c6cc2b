/* Reads the defaults, the file and the overrides, and reports each mistake with its place. */
#include "daemon/base/log.h"
#include "daemon/config/setting.h"
#include "daemon/config/text.h"

#include <assert.h>
#include <errno.h>
#include <ini.h>
#include <stdarg.h>
#include <strings.h>

enum { QUOTED_MAX = 80, MESSAGE_MAX = 512, FILE_BYTES_MAX = 16 << 20, MISTAKES_MAX = 20 };

struct place {
	const char *source; /* the file, or "-o"; NULL for a default */
	unsigned line;	    /* 0 outside the file */
};

struct loader {
	struct config *config;
	struct place here, set_at[SETTINGS_MAX];
	char *unread; /* the rest of the file */
	char *value;  /* that of the line which inih is parsing */
	unsigned mistakes;
};

__attribute__((format(printf, 2, 3))) static void refuse(struct loader *loader, const char *format,
							 ...)
{
	char message[MESSAGE_MAX];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);
	if (loader->here.line)
		log_error("%s:%u: %s", loader->here.source, loader->here.line, message);
	else
		log_error("%s: %s", loader->here.source ? loader->here.source : "default", message);
	loader->mistakes++;
}

static const char *key_of(const char *name)
{
	const char *dot = strrchr(name, '.');

	return dot ? dot + 1 : name;
}

/* The right key in the wrong section counts as a near miss. */
static size_t nearest_setting(const char *name)
{
	size_t nearest = 0, least = SIZE_MAX;
	const struct setting *setting;

	for (size_t i = 0; (setting = setting_at(i)); i++) {
		size_t whole = text_distance(name, setting->name);
		size_t key = 2 * text_distance(key_of(name), key_of(setting->name)) + 2;

		if (MIN(whole, key) < least) {
			least = MIN(whole, key);
			nearest = i;
		}
	}
	return nearest;
}

static void refuse_value(struct loader *loader, const struct setting *setting, const char *value,
			 const char *problem)
{
	char allowed[MESSAGE_MAX] = "";
	FILE *out = fmemopen(allowed, sizeof(allowed), "w");

	if (out && setting->type->describe)
		setting->type->describe(setting, out);
	if (out)
		fclose(out);
	refuse(loader, "%s: \"%.*s%s\" %s (allowed: %s; default: %s)", setting->name, QUOTED_MAX,
	       value, strlen(value) > QUOTED_MAX ? "..." : "", problem,
	       setting->type->describe ? allowed : setting->type->allowed,
	       *setting->fallback ? setting->fallback : "none");
}

static void assign(struct loader *loader, size_t index, const char *value)
{
	const struct setting *setting = setting_at(index);
	void *field = (char *)loader->config + setting->offset;
	AUTO_FREE char *scratch = strdup(value);

	assert(index < SETTINGS_MAX);
	memset(field, 0, setting->size);
	loader->set_at[index] = loader->here;

	const char *problem =
		scratch ? setting->type->parse(setting, scratch, field) : "does not fit in memory";
	if (problem)
		refuse_value(loader, setting, value, problem);
}

static void assign_by_name(struct loader *loader, const char *name, char *value)
{
	size_t index = nearest_setting(name);
	const char *known = setting_at(index)->name;

	if (strcasecmp(name, known) != 0)
		refuse(loader, "%.*s: no such setting; the nearest is %s", QUOTED_MAX, name, known);
	else if (loader->here.line && loader->set_at[index].line)
		refuse(loader, "%s: already set on line %u; it may be set once", known,
		       loader->set_at[index].line);
	else
		assign(loader, index, text_unquote(value));
}

/* inih would cut long lines, join indented ones and pass over some mistakes. So it gets each line
 * trimmed, checked, and without its comment or value. */
static char *next_line(char *buffer, int size, void *argument)
{
	struct loader *loader = argument;
	char *line = strsep(&loader->unread, "\n");

	if (!line)
		return NULL;
	if (loader->mistakes >= MISTAKES_MAX) {
		refuse(loader, "too many mistakes to read on; is this the right file?");
		return NULL;
	}
	loader->here.line++;
	*buffer = '\0';
	if (strchr(text_trim(line), '\r')) {
		refuse(loader, "lines must end with LF or CRLF, not with CR alone");
		return buffer;
	}
	text_cut_comment(line);
	line = text_trim(line);

	size_t len = strcspn(line, *line == '[' ? "]" : "=:");
	if (!*line)
		return buffer;
	if (!line[len] || (*line == '[' && line[len + 1])) {
		refuse(loader, "\"%.*s\" is neither [SECTION] nor KEY = VALUE", QUOTED_MAX, line);
		return buffer;
	}

	char delimiter = line[len];
	line[len] = '\0';
	snprintf(buffer, (size_t)size, "%.*s%c", CONFIG_NAME_MAX, text_trim(line), delimiter);
	loader->value = line + len + 1;
	return buffer;
}

static int take_pair(void *argument, const char *section, const char *key, const char *no_value)
{
	struct loader *loader = argument;
	char heading[CONFIG_NAME_MAX], name[2 * CONFIG_NAME_MAX];

	snprintf(heading, sizeof(heading), "%s", section);
	snprintf(name, sizeof(name), "%s%s%.*s", text_trim(heading), *section ? "." : "",
		 CONFIG_NAME_MAX - 1, key);
	assign_by_name(loader, name, loader->value);
	return true;
}

static void parse_text(struct loader *loader, char *text)
{
	text_drop_invisible(text);
	loader->unread = text;

	int bad_line = ini_parse_stream(next_line, loader, take_pair, loader);
	loader->here.line = (unsigned)MAX(bad_line, 0);
	if (bad_line)
		refuse(loader, "this is neither [SECTION] nor KEY = VALUE");
}

static void read_file(struct loader *loader, const char *path, bool optional)
{
	FILE *file = fopen(path, "re");

	loader->here = (struct place){ .source = path };
	if (!file) {
		if (errno != ENOENT || !optional)
			refuse(loader, "%s", strerror(errno));
		return;
	}

	AUTO_FREE char *text = calloc(FILE_BYTES_MAX + 1, 1);
	size_t len = text ? fread(text, 1, FILE_BYTES_MAX, file) : 0;
	if (!text || ferror(file))
		refuse(loader, "%s", strerror(errno));
	else if (strlen(text) != len)
		refuse(loader, "this is not plain text; if it is UTF-16, save it as UTF-8");
	else if (!feof(file))
		refuse(loader, "the file is over 16 MiB");
	else
		parse_text(loader, text);
	fclose(file);
}

static void read_override(struct loader *loader, const char *override)
{
	AUTO_FREE char *name = strdup(override);
	char *value = name;

	loader->here = (struct place){ .source = "-o" };
	if (value)
		text_drop_invisible(value);
	strsep(&value, "=");
	if (value)
		assign_by_name(loader, text_trim(name), value);
	else
		refuse(loader, "\"%.*s\" is not SECTION.KEY=VALUE", QUOTED_MAX, override);
}

static const char *shown(const struct loader *loader, size_t index, char text[QUOTED_MAX])
{
	const struct setting *setting = setting_at(index);
	FILE *out = fmemopen(text, QUOTED_MAX - 1, "w");

	if (out) {
		setting->type->print(setting, (char *)loader->config + setting->offset, out);
		fclose(out);
	}
	return text;
}

static void refuse_conflict(struct loader *loader, struct conflict conflict)
{
	size_t first = nearest_setting(conflict.first), second = nearest_setting(conflict.second);

	loader->here = loader->set_at[loader->set_at[first].source ? first : second];
	refuse(loader, "%s (%s) %s %s (%s)", conflict.first,
	       shown(loader, first, (char[QUOTED_MAX]){ 0 }), conflict.problem, conflict.second,
	       shown(loader, second, (char[QUOTED_MAX]){ 0 }));
}

bool config_load(struct config *config, const struct config_sources *sources)
{
	struct loader loader = { .config = config };

	memset(config, 0, sizeof(*config));
	for (size_t i = 0; setting_at(i); i++)
		assign(&loader, i, setting_at(i)->fallback);
	if (sources->key_file)
		snprintf(config->net.key_file, sizeof(config->net.key_file), "%s",
			 sources->key_file);
	if (sources->file)
		read_file(&loader, sources->file, sources->file_is_optional);
	for (size_t i = 0; i < sources->override_count; i++)
		read_override(&loader, sources->overrides[i]);
	for (size_t i = 0; setting_tables[i] && !loader.mistakes; i++) {
		struct conflict conflict = setting_tables[i]->check(config);

		if (conflict.problem)
			refuse_conflict(&loader, conflict);
	}
	memcpy(config->net.key_source, config->net.key_file, sizeof(config->net.key_source));
	return !loader.mistakes;
}
