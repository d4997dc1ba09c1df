//! Joins `fdr record`'s ring before the program's own code runs.

#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = at_load;

extern "C" fn at_load() {
    fdr_writer::internal::attach_from_environment();
}
