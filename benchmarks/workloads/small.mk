# A small C program, built from nothing in the current folder.
parts := $(foreach number,1 2 3 4 5 6,part$(number).o)

program: main.o libparts.a
	$(CC) -o $@ $^

libparts.a: $(parts)
	$(AR) rcs $@ $^

main.c:
	echo 'int part1(int); int main(void) { return part1(0); }' >$@

part%.c:
	printf '#include <stdio.h>\nint part$*(int n) { return printf("%%d", n); }\n' >$@
