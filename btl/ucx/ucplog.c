//go:build ucx && cgo && linux

#include "ucplog.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <ucs/debug/log_def.h>

__thread bool gu_hushed;

static _Atomic unsigned shortages;

// lock guards the capture, to which UCX's own thread adds too.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool capturing;
static char first_error[256];

static bool capture(ucs_log_level_t level, const char *text) {
	pthread_mutex_lock(&lock);
	bool captured = capturing;
	if (captured && level == UCS_LOG_LEVEL_ERROR && first_error[0] == 0) {
		strncpy(first_error, text, sizeof first_error - 1);
	}
	pthread_mutex_unlock(&lock);
	return captured;
}

static bool withhold(ucs_log_level_t level, const char *text) {
	if (level == UCS_LOG_LEVEL_ERROR && gu_hushed) {
		return true;
	}
	bool shortage = strstr(text, "(ulimit -l)") != NULL || strstr(text, "ibv_reg_mr(") != NULL ||
	                strstr(text, "Failed to allocate memory pool") != NULL;
	shortages += shortage;
	// That is what UCX calls the module's setting for a transport that the host lacks.
	bool unused = level == UCS_LOG_LEVEL_WARN && strstr(text, "invalid configuration") == text;
	return capture(level, text) || shortage || unused;
}

static ucs_log_func_rc_t filter(const char *file, unsigned line, const char *function, ucs_log_level_t level,
                                const ucs_log_component_config_t *component, const char *format, va_list args) {
	if (level != UCS_LOG_LEVEL_ERROR && level != UCS_LOG_LEVEL_WARN) {
		return UCS_LOG_FUNC_RC_CONTINUE;
	}
	char text[1024];
	vsnprintf(text, sizeof text, format, args);
	return withhold(level, text) ? UCS_LOG_FUNC_RC_STOP : UCS_LOG_FUNC_RC_CONTINUE;
}

// UCX's list of handlers has no lock, so this runs before there are threads.
__attribute__((constructor)) static void install_filter(void) { ucs_log_push_handler(filter); }

void gu_capture(void) {
	pthread_mutex_lock(&lock);
	capturing = true;
	first_error[0] = 0;
	pthread_mutex_unlock(&lock);
}

const char *gu_release(void) {
	pthread_mutex_lock(&lock);
	capturing = false;
	pthread_mutex_unlock(&lock);
	return first_error;
}

unsigned gu_shortages(void) { return shortages; }
