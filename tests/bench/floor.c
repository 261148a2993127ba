/* The least that a program can do to ask the driver: floor nvml, or floor cuda.
   With a third word it only starts NVML, prints that word, and stays to be weighed. */
#include <dlfcn.h>
#include <string.h>
#include <unistd.h>

#define CALL(name, types, ...) ((int(*) types)dlsym(library, name))(__VA_ARGS__)

int main(int argc, char **argv) {
    int nvml = argc > 1 && strcmp(argv[1], "nvml") == 0, value;
    void *library = dlopen(nvml ? "libnvidia-ml.so.1" : "libcuda.so.1", RTLD_LAZY), *gpu;
    if (!library)
        return 1;
    if (argc > 2)
        _exit(CALL("nvmlInit_v2", (void)) || write(1, argv[2], strlen(argv[2])) < 0 || pause());
    if (nvml)
        _exit(CALL("nvmlInit_v2", (void)) ||
              CALL("nvmlDeviceGetHandleByIndex_v2", (unsigned, void **), 0, &gpu) ||
              CALL("nvmlDeviceGetNumGpuCores", (void *, int *), gpu, &value));
    _exit(CALL("cuInit", (unsigned), 0) ||
          CALL("cuDeviceGetAttribute", (int *, int, int), &value, 16, 0));
}
