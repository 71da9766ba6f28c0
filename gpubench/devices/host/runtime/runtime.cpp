// Runs a grid on one CPU thread, and watches what it does. Built once, as a single unit.
//
// Kernels are built with the compiler's thread and undefined-behaviour sanitizers, but are linked
// to this library in place of the sanitizers' own. So every load and store calls in here first.
#include <math.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "../include/gpubench/abi.h"

using namespace gpubench;

#include "request.h"
#include "state.h"
#include "fibers.h"
#include "events.h"
#include "waiting.h"
#include "barriers.h"
#include "races.h"
#include "accesses.h"
#include "undefined.h"
#include "images.h"
#include "narrow.h"
#include "scheduler.h"
