#version 450
// Sets a flag where two buffers differ in their first bytes.
layout(local_size_x = 128) in;
layout(binding = 0) readonly buffer One { uvec4 one[]; };
layout(binding = 1) readonly buffer Other { uvec4 other[]; };
layout(binding = 2) writeonly buffer Flag { uint differs; };
layout(push_constant) uniform Size { int bytes; };

void main() {
    for (int i = int(gl_GlobalInvocationID.x); 16 * i < bytes; i += int(gl_NumWorkGroups.x) * 128) {
        uvec4 changed = one[i] ^ other[i];
        ivec4 bits = 8 * clamp(bytes - 16 * i - ivec4(0, 4, 8, 12), 0, 4);
        for (int word = 0; word < 4; word++)
            if (changed[word] != 0 && findLSB(changed[word]) < bits[word]) differs = 1;
    }
}
