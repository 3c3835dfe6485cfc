// train compare
#pragma once
#include "../options.h"

static void compare_command(const Options *o) { fail("%s: this version cannot compare", o->arguments[0]); }
