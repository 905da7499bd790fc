//go:build pmix

package pmix

/*
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>
#include <pmix.h>

// row returns NULL for what is no process. Open MPI 4 wraps each row in an info.
static pmix_proc_info_t *row(pmix_data_array_t *table, size_t i) {
	if (table->type == PMIX_PROC_INFO) return (pmix_proc_info_t *)table->array + i;
	if (table->type != PMIX_INFO) return NULL;
	pmix_value_t *value = &((pmix_info_t *)table->array)[i].value;
	return value->type == PMIX_PROC_INFO ? value->data.pinfo : NULL;
}

// Open MPI gives no state for a process that has exited with 0, nor, on the daemon's own host,
// for one that has only closed its output. There the pid decides, if it means the same to this process.
static bool has_ended(pmix_proc_info_t *p, pmix_proc_info_t *own) {
	if (p->state != PMIX_PROC_STATE_UNDEF) return p->state >= PMIX_PROC_STATE_TERMINATED;
	if (p->pid <= 0 || !p->hostname || !own->hostname) return false;
	if (strcmp(p->hostname, own->hostname) != 0) return true;
	return own->pid == getpgrp() && kill(p->pid, 0) != 0 && errno == ESRCH;
}

static int first_ended(pmix_data_array_t *table, pmix_rank_t self) {
	pmix_proc_info_t *own = NULL;
	for (size_t i = 0; i < table->size; i++) {
		pmix_proc_info_t *p = row(table, i);
		if (p && p->proc.rank == self) own = p;
	}
	for (size_t i = 0; own && i < table->size; i++) {
		pmix_proc_info_t *p = row(table, i);
		if (p && has_ended(p, own)) return p->proc.rank;
	}
	return -1;
}

static pmix_status_t find_ended(pmix_proc_t self, int *rank) {
	char *keys[] = {PMIX_QUERY_PROC_TABLE, NULL};
	pmix_info_t qualifiers[] = {
		{.key = PMIX_NSPACE, .value = {.type = PMIX_STRING, .data.string = self.nspace}},
		{.key = PMIX_QUERY_REFRESH_CACHE, .value = {.type = PMIX_BOOL, .data.flag = true}},
	};
	pmix_query_t query = {.keys = keys, .qualifiers = qualifiers, .nqual = 2};
	pmix_info_t *results = NULL;
	size_t n = 0;
	pmix_status_t rc = PMIx_Query_info(&query, 1, &results, &n);
	if (rc != PMIX_SUCCESS) return rc;
	if (n > 0 && results->value.type == PMIX_DATA_ARRAY) *rank = first_ended(results->value.data.darray, self.rank);
	PMIX_INFO_FREE(results, n);
	return rc;
}
*/
import "C"

import "context"

// Ended returns a rank whose process has ended, if the launcher's daemon on this host knows of one.
func (c *Client) Ended(ctx context.Context) (rank int, found bool) {
	ended := C.int(-1)
	if call(ctx, "query", func() C.pmix_status_t { return C.find_ended(c.self, &ended) }) != nil {
		return 0, false
	}
	return int(ended), ended >= 0
}
