// train export
#pragma once
#include "../options.h"

static void export_command(const Options *o) { fail("%s: this version cannot export", o->arguments[0]); }
