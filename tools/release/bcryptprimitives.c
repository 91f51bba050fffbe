// Rust's standard library takes its random numbers from this library, which Wine 8 lacks. Wine looks in its own system
// folder before WINEPATH, so a later version uses its own.
#include <windows.h>

// RtlGenRandom's exported name.
BOOLEAN NTAPI SystemFunction036(PVOID data, ULONG size);

__declspec(dllexport) BOOL WINAPI ProcessPrng(PBYTE data, SIZE_T size) {
    return SystemFunction036(data, (ULONG)size);
}
