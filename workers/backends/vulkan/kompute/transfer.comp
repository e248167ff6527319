#version 450
// Copies one buffer to another, or sets a flag where they differ.
layout(local_size_x = 256) in;
layout(binding = 0) buffer Target { uint target[]; };
layout(binding = 1) readonly buffer Source { uint source[]; };
layout(binding = 2) writeonly buffer Flag { uint differs; };
layout(push_constant) uniform Mode { uint compare; };

void main() {
    for (uint i = gl_GlobalInvocationID.x; i < target.length(); i += gl_NumWorkGroups.x * 256)
        if (compare == 0) target[i] = source[i];
        else if (target[i] != source[i]) differs = 1;
}
