/* A module with room for pointers. */
void* module_data[64];
_Thread_local void* module_thread_data[64];
