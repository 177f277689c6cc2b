/* What is done to all settings at once: listing, printing and comparing. */
#include "daemon/base/log.h"
#include "daemon/config/setting.h"

const struct setting_table *const setting_tables[] = { &core_settings, &dapl_settings, NULL };

const struct setting *setting_at(size_t index)
{
	for (const struct setting_table *const *table = setting_tables; *table; table++) {
		if (index < (*table)->count)
			return &(*table)->rows[index];
		index -= (*table)->count;
	}
	return NULL;
}

static const void *field_of(const struct setting *setting, const struct config *config)
{
	return (const char *)config + setting->offset;
}

void config_print(const struct config *config, FILE *out)
{
	const struct setting *setting, *previous = NULL;

	for (size_t i = 0; (setting = setting_at(i)); i++, previous = setting) {
		size_t dot = strcspn(setting->name, ".");

		if (!previous || strncmp(previous->name, setting->name, dot + 1) != 0)
			fprintf(out, "%s[%.*s]\n", previous ? "\n" : "", (int)dot, setting->name);
		fprintf(out, "%s = ", setting->name + dot + 1);
		setting->type->print(setting, field_of(setting, config), out);
		fputc('\n', out);
	}
}

void config_keep_fixed(struct config *next, const struct config *running)
{
	const struct setting *setting;

	for (size_t i = 0; (setting = setting_at(i)); i++) {
		void *field = (char *)next + setting->offset;

		if (!memcmp(field, field_of(setting, running), setting->size))
			continue;
		if (setting->live) {
			log_debug("%s has changed", setting->name);
			continue;
		}
		log_warning("%s has changed, and needs a restart to take effect", setting->name);
		memcpy(field, field_of(setting, running), setting->size);
	}
}
