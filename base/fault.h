/* The one place where tests inject faults. I/O and the steps of a job pass through named points, which do
 * nothing unless a rule names them. docs/contributing.md lists the points and the rules' form. */
#pragma once

#include "base/error.h"

/* Replaces the rules; NULL clears them. Call it while no other thread runs. */
enum status fault_configure(const char *rules, struct error *err) MUST_CHECK;

/* STATUS_UNAVAILABLE where a rule says `fail`. Other rules kill the process or hold the thread. */
enum status fault_point(const char *name, struct error *err) MUST_CHECK;
