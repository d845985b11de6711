// The drafters without weights. To add one, write NAME_drafter.cc in this folder, with a Drafter whose name() is "NAME"
// and a function make_NAME_drafter() that returns it (registry.h declares that). Then add its line at the end.
//
// Keep the order: stored tuning refers to drafters by their positions.
HUNCH_DRAFTER(suffix)
HUNCH_DRAFTER(prediction)
HUNCH_DRAFTER(ngram)
HUNCH_DRAFTER(recycle)
