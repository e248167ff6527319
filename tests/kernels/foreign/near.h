// Found beside the source. The file that it includes is found only on the include path.
#include "far.h"
#define SLOPE (FAR + 1)
