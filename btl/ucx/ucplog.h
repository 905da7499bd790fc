// A filter for UCX's log, which is one for the whole process.

#pragma once

#include <stdbool.h>

// gu_hushed is set while this thread makes a call whose failure the module can work around.
extern __thread bool gu_hushed;

// From gu_capture to gu_release, errors and warnings are not printed, whichever thread has them. gu_release returns the
// first error. The caller keeps captures apart.
void gu_capture(void);
const char *gu_release(void);

// gu_shortages counts the times that UCX could not pin memory for itself. It tries again at every progress.
unsigned gu_shortages(void);
