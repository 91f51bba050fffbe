// Stands in for a board's libcdsprpc.so whose DSP loads no skel: every call fails as such a load does.
#define UNABLE_TO_LOAD ((int)0x80000406)
#define FAILS(name) int name(void) { return UNABLE_TO_LOAD; }

FAILS(dspqueue_close)
FAILS(dspqueue_create)
FAILS(dspqueue_export)
FAILS(dspqueue_read)
FAILS(dspqueue_read_noblock)
FAILS(dspqueue_write)
FAILS(dspqueue_write_noblock)
FAILS(fastrpc_mmap)
FAILS(fastrpc_munmap)
FAILS(remote_handle64_close)
FAILS(remote_handle64_invoke)
FAILS(remote_handle64_open)
FAILS(remote_handle_control)
FAILS(remote_register_dma_handle)
FAILS(rpcmem_to_fd)

int remote_session_control(void) { return 0; }
void *rpcmem_alloc(void) { return 0; }
void rpcmem_free(void) {}
