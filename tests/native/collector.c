/* An ITT collector for what Intel's reference collector does not log: times, threads, overlapped
 * tasks, markers, and the keys and text of metadata. It is compiled against Intel's header, and
 * linked with that collector's object file, which registers domains, names and counters.
 * Each call is a line in the file that COLLECTOR_LOG names; without that it does nothing. */
#define _GNU_SOURCE
#define INTEL_NO_MACRO_BODY
#define INTEL_ITTNOTIFY_API_PRIVATE
#include <ittnotify.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static FILE *file;

__attribute__((constructor)) static void open_log(void) {
    if (getenv("COLLECTOR_LOG")) file = fopen(getenv("COLLECTOR_LOG"), "a");
}

static long long now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec * 1000000000LL + t.tv_nsec;
}

/* As Intel's manual has it, a clock domain is tied to the collector's clock when it is made. */
static long long clock_made_ns;

__itt_clock_domain *__itt_clock_domain_create(__itt_get_clock_info_fn read, void *data) {
    __itt_clock_domain *clock = calloc(1, sizeof *clock);
    read(&clock->info, data);
    clock_made_ns = now();
    return clock;
}

static long long time_of(__itt_clock_domain *clock, unsigned long long ticks) {
    return clock_made_ns + (ticks - clock->info.clock_base) * (1e9 / clock->info.clock_freq);
}

static void note_at(long long ns, const char *call, const __itt_domain *domain, __itt_id id, const char *name) {
    fprintf(file, "%s\t%lld\t%d\t%s\t%llx-%llx\t%s\n", call, ns, gettid(), domain ? domain->nameA : "",
            id.d1, id.d2, name);
    fflush(file);
}

#define note(...) do { if (file) note_at(now(), __VA_ARGS__); } while (0)

void __itt_task_begin(const __itt_domain *domain, __itt_id id, __itt_id parent, __itt_string_handle *name) {
    note("begin", domain, id, name->strA);
}
void __itt_task_end(const __itt_domain *domain) { note("end", domain, __itt_null, ""); }
void __itt_task_begin_overlapped(const __itt_domain *domain, __itt_id id, __itt_id parent, __itt_string_handle *name) {
    note("begin_overlapped", domain, id, name->strA);
}
void __itt_task_end_overlapped(const __itt_domain *domain, __itt_id id) { note("end_overlapped", domain, id, ""); }
void __itt_task_begin_overlapped_ex(const __itt_domain *domain, __itt_clock_domain *clock, unsigned long long ticks,
                                    __itt_id id, __itt_id parent, __itt_string_handle *name) {
    if (file) note_at(time_of(clock, ticks), "begin_overlapped", domain, id, name->strA);
}
void __itt_task_end_overlapped_ex(const __itt_domain *domain, __itt_clock_domain *clock, unsigned long long ticks,
                                  __itt_id id) {
    if (file) note_at(time_of(clock, ticks), "end_overlapped", domain, id, "");
}
void __itt_id_create(const __itt_domain *domain, __itt_id id) { note("id_create", domain, id, ""); }
void __itt_id_destroy(const __itt_domain *domain, __itt_id id) { note("id_destroy", domain, id, ""); }
void __itt_marker(const __itt_domain *domain, __itt_id id, __itt_string_handle *name, __itt_scope scope) {
    note(scope == __itt_marker_scope_thread ? "marker" : "marker of another scope", domain, id, name->strA);
}
void __itt_thread_set_name(const char *name) { note("thread", NULL, __itt_null, name); }

/* A number is logged as KEY=1 or KEY=0.5, and text as KEY='text'. */
static __thread char line[40000];

void __itt_metadata_add(const __itt_domain *domain, __itt_id id, __itt_string_handle *key, __itt_metadata_type type,
                        size_t count, void *data) {
    if (!file) return;
    if (count == 1 && type == __itt_metadata_s64) sprintf(line, "%s=%lld", key->strA, *(long long *)data);
    else if (count == 1 && type == __itt_metadata_double) sprintf(line, "%s=%g", key->strA, *(double *)data);
    else abort();
    note("metadata", domain, id, line);
}
void __itt_metadata_str_add(const __itt_domain *domain, __itt_id id, __itt_string_handle *key, const char *data,
                            size_t length) {
    if (!file) return;
    sprintf(line, "%s='%.*s'", key->strA, (int)length, data);
    note("metadata", domain, id, line);
}
