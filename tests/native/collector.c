/* An ITT collector for what Intel's reference collector does not log: times, threads, overlapped
 * tasks. It is linked with that collector's object file, which registers domains and names.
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

static void note(const char *call, const __itt_domain *domain, __itt_id id, const char *name) {
    struct timespec t;
    if (!file) return;
    clock_gettime(CLOCK_MONOTONIC, &t);
    fprintf(file, "%s\t%lld\t%d\t%s\t%llx-%llx\t%s\n", call, t.tv_sec * 1000000000LL + t.tv_nsec,
            gettid(), domain ? domain->nameA : "", id.d1, id.d2, name);
}

void __itt_task_begin(const __itt_domain *domain, __itt_id id, __itt_id parent, __itt_string_handle *name) {
    note("begin", domain, id, name->strA);
}
void __itt_task_end(const __itt_domain *domain) { note("end", domain, __itt_null, ""); }
void __itt_task_begin_overlapped(const __itt_domain *domain, __itt_id id, __itt_id parent, __itt_string_handle *name) {
    note("begin_overlapped", domain, id, name->strA);
}
void __itt_task_end_overlapped(const __itt_domain *domain, __itt_id id) { note("end_overlapped", domain, id, ""); }
void __itt_thread_set_name(const char *name) { note("thread", NULL, __itt_null, name); }
