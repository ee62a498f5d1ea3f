void while_loading(void);

__attribute__((constructor)) static void start(void) { while_loading(); }
