	.text
	.file	"program.c"
	.globl	poke                            # -- Begin function poke
	.p2align	4, 0x90
	.type	poke,@function
poke:                                   # @poke
	.cfi_startproc
# %bb.0:
	leaq	(%rdi,%rsi), %rax
	#APP
	leaq	-128(%rsp), %rsp
	pushq	%rax
	pushq	$5
	callq	*__sticky_check@GOTPCREL(%rip)
	#NO_APP
	movb	$1, (%rdi,%rsi)
	retq
.Lfunc_end0:
	.size	poke, .Lfunc_end0-poke
	.cfi_endproc
                                        # -- End function
	.globl	fill                            # -- Begin function fill
	.p2align	4, 0x90
	.type	fill,@function
fill:                                   # @fill
	.cfi_startproc
# %bb.0:
	testq	%rsi, %rsi
	js	.LBB1_3
# %bb.1:
	incq	%rsi
	.p2align	4, 0x90
.LBB1_2:                                # =>This Inner Loop Header: Depth=1
	#APP
	leaq	-128(%rsp), %rsp
	pushq	%rdi
	pushq	$5
	callq	*__sticky_check@GOTPCREL(%rip)
	#NO_APP
	movb	$1, (%rdi)
	incq	%rdi
	decq	%rsi
	jne	.LBB1_2
.LBB1_3:
	retq
.Lfunc_end1:
	.size	fill, .Lfunc_end1-fill
	.cfi_endproc
                                        # -- End function
	.globl	main                            # -- Begin function main
	.p2align	4, 0x90
	.type	main,@function
main:                                   # @main
	.cfi_startproc
# %bb.0:
	pushq	%rbx
	.cfi_def_cfa_offset 16
	.cfi_offset %rbx, -16
	cmpl	$2, %edi
	jl	.LBB2_7
# %bb.1:
	leaq	8(%rsi), %rax
	movq	%rax, %rcx
	shrq	$4, %rcx
	andq	__sticky_state.1(%rip), %rcx
	movq	__sticky_state.1+8(%rip), %rdx
	movq	%rax, %rdi
	shrq	$37, %rdi
                                        # kill: def $dil killed $dil killed $rdi
	xorb	(%rdx,%rcx), %dil
	testb	$15, %dil
	jne	.LBB2_2
.LBB2_4:
	cmpb	$-33, 15(%rsi)
	je	.LBB2_5
.LBB2_6:
	movq	8(%rsi), %rax
	movq	%rax, mistake(%rip)
.LBB2_7:
	movl	$16, %edi
	callq	malloc@PLT
	movq	%rax, %rbx
	leaq	.L.str(%rip), %rdi
	callq	last
	movq	%rbx, %rdi
	movq	%rax, %rsi
	callq	poke
	leaq	.L.str.1(%rip), %rdi
	callq	last
	movq	%rbx, %rdi
	movq	%rax, %rsi
	callq	fill
	leaq	.L.str.2(%rip), %rdi
	callq	last
	leaq	table(%rip), %rdi
	movq	%rax, %rsi
	callq	poke
	leaq	back(%rip), %rdi
	callq	_setjmp@PLT
	testl	%eax, %eax
	je	.LBB2_13
# %bb.8:
	leaq	.L.str.4(%rip), %rdi
	callq	last
	cmpq	$16, %rax
	jne	.LBB2_12
# %bb.9:
	movl	$16, %esi
	movq	%rbx, %rdi
	callq	sticky_share@PLT
	testl	%eax, %eax
	jne	.LBB2_12
# %bb.10:
	movl	$1, %edi
	callq	sticky_compartment_enter@PLT
	testl	%eax, %eax
	jne	.LBB2_12
# %bb.11:
	xorl	%eax, %eax
	movl	%eax, %esi
	movq	%rbx, %rdi
	callq	poke
.LBB2_12:
	movq	%rbx, %rdi
	callq	free@PLT
	xorl	%eax, %eax
	popq	%rbx
	.cfi_def_cfa_offset 8
	retq
.LBB2_13:
	.cfi_def_cfa_offset 16
	leaq	.L.str.3(%rip), %rdi
	callq	last
	leaq	1(%rax), %rdi
	callq	leave_by_longjmp
.LBB2_2:
	movq	%rax, %rcx
	shrq	$41, %rcx
	cmpq	__sticky_state.1+16(%rip), %rcx
	jne	.LBB2_4
# %bb.3:
	#APP
	leaq	-128(%rsp), %rsp
	pushq	%rax
	pushq	$34
	callq	*__sticky_check@GOTPCREL(%rip)
	#NO_APP
	jmp	.LBB2_4
.LBB2_5:
	#APP
	leaq	-128(%rsp), %rsp
	pushq	%rax
	pushq	$32
	callq	*__sticky_check@GOTPCREL(%rip)
	#NO_APP
	jmp	.LBB2_6
.Lfunc_end2:
	.size	main, .Lfunc_end2-main
	.cfi_endproc
                                        # -- End function
	.p2align	4, 0x90                         # -- Begin function last
	.type	last,@function
last:                                   # @last
	.cfi_startproc
# %bb.0:
	pushq	%rax
	.cfi_def_cfa_offset 16
	movq	%rdi, %rsi
	movq	mistake(%rip), %rdi
	callq	strcmp@PLT
	xorl	%ecx, %ecx
	cmpl	$1, %eax
	adcq	$15, %rcx
	movq	%rcx, %rax
	popq	%rcx
	.cfi_def_cfa_offset 8
	retq
.Lfunc_end3:
	.size	last, .Lfunc_end3-last
	.cfi_endproc
                                        # -- End function
	.section	.rodata.cst16,"aM",@progbits,16
	.p2align	4, 0x0                          # -- Begin function leave_by_longjmp
.LCPI4_0:
	.zero	16,223
	.text
	.p2align	4, 0x90
	.type	leave_by_longjmp,@function
leave_by_longjmp:                       # @leave_by_longjmp
	.cfi_startproc
# %bb.0:
	pushq	%r15
	.cfi_def_cfa_offset 16
	pushq	%r14
	.cfi_def_cfa_offset 24
	pushq	%rbx
	.cfi_def_cfa_offset 32
	subq	$48, %rsp
	.cfi_def_cfa_offset 80
	.cfi_offset %rbx, -32
	.cfi_offset %r14, -24
	.cfi_offset %r15, -16
	movq	%rdi, %rsi
	movq	$0, 32(%rsp)
	#APP
	movq	__sticky_free_slots@GOTTPOFF(%rip), %rcx
	#NO_APP
	movq	%fs:16(%rcx), %rax
	testq	%rax, %rax
	je	.LBB4_1
.LBB4_2:
	movq	8(%rax), %rdx
	movq	%rdx, %fs:16(%rcx)
	movq	%rax, 8(%rsp)
	leaq	9(%rsp), %rcx
	movq	%rcx, 8(%rax)
	movq	(%rax), %rbx
	leaq	.Lsticky.label(%rip), %rcx
	movq	%rcx, 16(%rax)
	movabsq	$25310242275344, %rcx           # imm = 0x170500000010
	movq	%rcx, 24(%rax)
	movaps	.LCPI4_0(%rip), %xmm0           # xmm0 = [223,223,223,223,223,223,223,223,223,223,223,223,223,223,223,223]
	movups	%xmm0, 16(%rbx)
	#APP
	movq	__sticky_free_slots@GOTTPOFF(%rip), %rcx
	#NO_APP
	movq	%fs:16(%rcx), %rax
	testq	%rax, %rax
	je	.LBB4_3
.LBB4_4:
	movq	8(%rax), %rdx
	movq	%rdx, %fs:16(%rcx)
	movq	%rax, 16(%rsp)
	leaq	17(%rsp), %rcx
	movq	%rcx, 8(%rax)
	movq	(%rax), %r14
	leaq	.Lsticky.label.9(%rip), %rcx
	movq	%rcx, 16(%rax)
	movabsq	$25323127177232, %rcx           # imm = 0x170800000010
	movq	%rcx, 24(%rax)
	movups	%xmm0, 16(%r14)
	leaq	.Lsticky.label.10(%rip), %rcx
	leaq	24(%rsp), %rdi
	movl	$16, %edx
	movl	$5893, %r8d                     # imm = 0x1705
	callq	__sticky_alloca@PLT
	movq	%rax, %r15
	movq	%rax, 40(%rsp)
	leaq	.L.str.6(%rip), %rdi
	callq	last
	movq	%rbx, %rdi
	movq	%rax, %rsi
	callq	poke
	leaq	.L.str.7(%rip), %rdi
	callq	last
	movq	%r14, %rdi
	movq	%rax, %rsi
	callq	poke
	leaq	.L.str.8(%rip), %rdi
	callq	last
	movq	%r15, %rdi
	movq	%rax, %rsi
	callq	poke
	leaq	back(%rip), %rdi
	movl	$1, %esi
	callq	longjmp@PLT
.LBB4_1:
	#APP
	leaq	-128(%rsp), %rsp
	pushq	%rax
	pushq	$2
	callq	*__sticky_refill@GOTPCREL(%rip)
	#NO_APP
	movq	%fs:16(%rcx), %rax
	jmp	.LBB4_2
.LBB4_3:
	#APP
	leaq	-128(%rsp), %rsp
	pushq	%rax
	pushq	$2
	callq	*__sticky_refill@GOTPCREL(%rip)
	#NO_APP
	movaps	.LCPI4_0(%rip), %xmm0           # xmm0 = [223,223,223,223,223,223,223,223,223,223,223,223,223,223,223,223]
	movq	%fs:16(%rcx), %rax
	jmp	.LBB4_4
.Lfunc_end4:
	.size	leave_by_longjmp, .Lfunc_end4-leave_by_longjmp
	.cfi_endproc
                                        # -- End function
	.section	.text.__sticky_load.1.5,"axG",@progbits,__sticky_load.1.5,comdat
	.hidden	__sticky_load.1.5               # -- Begin function __sticky_load.1.5
	.weak	__sticky_load.1.5
	.p2align	4, 0x90
	.type	__sticky_load.1.5,@function
__sticky_load.1.5:                      # @__sticky_load.1.5
	.cfi_startproc
# %bb.0:
	pushq	%rax
	.cfi_def_cfa_offset 16
	leaq	__sticky_state.1(%rip), %rdx
	movq	__start_sticky_globals@GOTPCREL(%rip), %rcx
	movq	__stop_sticky_globals@GOTPCREL(%rip), %r8
	movl	$1, %edi
	movl	$5, %esi
	callq	__sticky_register@PLT
	popq	%rax
	.cfi_def_cfa_offset 8
	retq
.Lfunc_end5:
	.size	__sticky_load.1.5, .Lfunc_end5-__sticky_load.1.5
	.cfi_endproc
                                        # -- End function
	.section	.text.__sticky_unload.1,"axG",@progbits,__sticky_unload.1,comdat
	.hidden	__sticky_unload.1               # -- Begin function __sticky_unload.1
	.weak	__sticky_unload.1
	.p2align	4, 0x90
	.type	__sticky_unload.1,@function
__sticky_unload.1:                      # @__sticky_unload.1
	.cfi_startproc
# %bb.0:
	pushq	%rax
	.cfi_def_cfa_offset 16
	leaq	__sticky_state.1(%rip), %rdi
	callq	__sticky_unregister@PLT
	popq	%rax
	.cfi_def_cfa_offset 8
	retq
.Lfunc_end6:
	.size	__sticky_unload.1, .Lfunc_end6-__sticky_unload.1
	.cfi_endproc
                                        # -- End function
	.type	mistake,@object                 # @mistake
	.data
	.p2align	3, 0x0
mistake:
	.quad	.L.str.5
	.size	mistake, 8

	.hidden	__sticky_state.1                # @__sticky_state.1
	.type	__sticky_state.1,@object
	.section	.data.__sticky_state.1,"awG",@progbits,__sticky_state.1,comdat
	.weak	__sticky_state.1
	.p2align	4, 0x0
__sticky_state.1:
	.quad	0                               # 0x0
	.quad	__sticky_state.1
	.quad	-1                              # 0xffffffffffffffff
	.quad	0                               # 0x0
	.quad	0
	.size	__sticky_state.1, 40

	.type	.Lsticky.label,@object          # @sticky.label
	.section	.rodata,"a",@progbits
.Lsticky.label:
	.asciz	"fixed\000program.c"
	.size	.Lsticky.label, 61

	.type	.Lsticky.label.9,@object        # @sticky.label.9
.Lsticky.label.9:
	.asciz	"isolated\000program.c"
	.size	.Lsticky.label.9, 64

	.type	.Lsticky.label.10,@object       # @sticky.label.10
.Lsticky.label.10:
	.asciz	"sized\000program.c"
	.size	.Lsticky.label.10, 61

	.type	.Lsticky.padded..str,@object    # @sticky.padded..str
.Lsticky.padded..str:
	.zero	16,223
	.asciz	"heap"
	.zero	16,223
	.size	.Lsticky.padded..str, 37

	.type	.Lsticky.global,@object         # @sticky.global
	.section	sticky_globals,"ao",@progbits,.Lsticky.padded..str,unique,1
	.p2align	3, 0x0
.Lsticky.global:
	.quad	(.Lsticky.padded..str-.Lsticky.global)+16
	.quad	0                               # 0x0
	.quad	5                               # 0x5
	.long	16                              # 0x10
	.long	16                              # 0x10
	.long	0                               # 0x0
	.long	0                               # 0x0
	.size	.Lsticky.global, 40

	.type	.Lsticky.padded..str.1,@object  # @sticky.padded..str.1
	.section	.rodata,"a",@progbits
.Lsticky.padded..str.1:
	.zero	16,223
	.asciz	"loop"
	.zero	16,223
	.size	.Lsticky.padded..str.1, 37

	.type	.Lsticky.global.11,@object      # @sticky.global.11
	.section	sticky_globals,"ao",@progbits,.Lsticky.padded..str.1,unique,2
	.p2align	3, 0x0
.Lsticky.global.11:
	.quad	(.Lsticky.padded..str.1-.Lsticky.global.11)+16
	.quad	0                               # 0x0
	.quad	5                               # 0x5
	.long	16                              # 0x10
	.long	16                              # 0x10
	.long	0                               # 0x0
	.long	0                               # 0x0
	.size	.Lsticky.global.11, 40

	.type	.Lsticky.padded.table,@object   # @sticky.padded.table
	.local	.Lsticky.padded.table
	.comm	.Lsticky.padded.table,48,16
	.type	.Lsticky.global.12,@object      # @sticky.global.12
	.section	sticky_globals,"ao",@progbits,.Lsticky.padded.table,unique,3
	.p2align	3, 0x0
.Lsticky.global.12:
	.quad	(.Lsticky.padded.table-.Lsticky.global.12)+16
	.quad	.Lsticky.label.13-.Lsticky.global.12
	.quad	16                              # 0x10
	.long	16                              # 0x10
	.long	16                              # 0x10
	.long	2565                            # 0xa05
	.long	1                               # 0x1
	.size	.Lsticky.global.12, 40

	.type	.Lsticky.label.13,@object       # @sticky.label.13
	.section	.rodata,"a",@progbits
.Lsticky.label.13:
	.asciz	"table\000program.c"
	.size	.Lsticky.label.13, 61

	.type	.Lsticky.padded..str.2,@object  # @sticky.padded..str.2
.Lsticky.padded..str.2:
	.zero	16,223
	.asciz	"global"
	.zero	16,223
	.size	.Lsticky.padded..str.2, 39

	.type	.Lsticky.global.14,@object      # @sticky.global.14
	.section	sticky_globals,"ao",@progbits,.Lsticky.padded..str.2,unique,4
	.p2align	3, 0x0
.Lsticky.global.14:
	.quad	(.Lsticky.padded..str.2-.Lsticky.global.14)+16
	.quad	0                               # 0x0
	.quad	7                               # 0x7
	.long	16                              # 0x10
	.long	16                              # 0x10
	.long	0                               # 0x0
	.long	0                               # 0x0
	.size	.Lsticky.global.14, 40

	.type	.Lsticky.padded.back,@object    # @sticky.padded.back
	.local	.Lsticky.padded.back
	.comm	.Lsticky.padded.back,240,16
	.type	.Lsticky.global.15,@object      # @sticky.global.15
	.section	sticky_globals,"ao",@progbits,.Lsticky.padded.back,unique,5
	.p2align	3, 0x0
.Lsticky.global.15:
	.quad	(.Lsticky.padded.back-.Lsticky.global.15)+16
	.quad	.Lsticky.label.16-.Lsticky.global.15
	.quad	200                             # 0xc8
	.long	16                              # 0x10
	.long	24                              # 0x18
	.long	2820                            # 0xb04
	.long	1                               # 0x1
	.size	.Lsticky.global.15, 40

	.type	.Lsticky.label.16,@object       # @sticky.label.16
	.section	.rodata,"a",@progbits
.Lsticky.label.16:
	.asciz	"back\000program.c"
	.size	.Lsticky.label.16, 60

	.type	.Lsticky.padded..str.3,@object  # @sticky.padded..str.3
.Lsticky.padded..str.3:
	.zero	16,223
	.asciz	"none"
	.zero	16,223
	.size	.Lsticky.padded..str.3, 37

	.type	.Lsticky.global.17,@object      # @sticky.global.17
	.section	sticky_globals,"ao",@progbits,.Lsticky.padded..str.3,unique,6
	.p2align	3, 0x0
.Lsticky.global.17:
	.quad	(.Lsticky.padded..str.3-.Lsticky.global.17)+16
	.quad	0                               # 0x0
	.quad	5                               # 0x5
	.long	16                              # 0x10
	.long	16                              # 0x10
	.long	0                               # 0x0
	.long	0                               # 0x0
	.size	.Lsticky.global.17, 40

	.type	.Lsticky.padded..str.4,@object  # @sticky.padded..str.4
	.section	.rodata,"a",@progbits
.Lsticky.padded..str.4:
	.zero	16,223
	.asciz	"shared"
	.zero	16,223
	.size	.Lsticky.padded..str.4, 39

	.type	.Lsticky.global.18,@object      # @sticky.global.18
	.section	sticky_globals,"ao",@progbits,.Lsticky.padded..str.4,unique,7
	.p2align	3, 0x0
.Lsticky.global.18:
	.quad	(.Lsticky.padded..str.4-.Lsticky.global.18)+16
	.quad	0                               # 0x0
	.quad	7                               # 0x7
	.long	16                              # 0x10
	.long	16                              # 0x10
	.long	0                               # 0x0
	.long	0                               # 0x0
	.size	.Lsticky.global.18, 40

	.type	.Lsticky.padded..str.5,@object  # @sticky.padded..str.5
	.section	.rodata,"a",@progbits
.Lsticky.padded..str.5:
	.zero	16,223
	.zero	1
	.zero	16,223
	.size	.Lsticky.padded..str.5, 33

	.type	.Lsticky.global.19,@object      # @sticky.global.19
	.section	sticky_globals,"ao",@progbits,.Lsticky.padded..str.5,unique,8
	.p2align	3, 0x0
.Lsticky.global.19:
	.quad	(.Lsticky.padded..str.5-.Lsticky.global.19)+16
	.quad	0                               # 0x0
	.quad	1                               # 0x1
	.long	16                              # 0x10
	.long	16                              # 0x10
	.long	0                               # 0x0
	.long	0                               # 0x0
	.size	.Lsticky.global.19, 40

	.type	.Lsticky.padded..str.6,@object  # @sticky.padded..str.6
	.section	.rodata,"a",@progbits
.Lsticky.padded..str.6:
	.zero	16,223
	.asciz	"stack"
	.zero	16,223
	.size	.Lsticky.padded..str.6, 38

	.type	.Lsticky.global.20,@object      # @sticky.global.20
	.section	sticky_globals,"ao",@progbits,.Lsticky.padded..str.6,unique,9
	.p2align	3, 0x0
.Lsticky.global.20:
	.quad	(.Lsticky.padded..str.6-.Lsticky.global.20)+16
	.quad	0                               # 0x0
	.quad	6                               # 0x6
	.long	16                              # 0x10
	.long	16                              # 0x10
	.long	0                               # 0x0
	.long	0                               # 0x0
	.size	.Lsticky.global.20, 40

	.type	.Lsticky.padded..str.7,@object  # @sticky.padded..str.7
	.section	.rodata,"a",@progbits
.Lsticky.padded..str.7:
	.zero	16,223
	.asciz	"isolated"
	.zero	16,223
	.size	.Lsticky.padded..str.7, 41

	.type	.Lsticky.global.21,@object      # @sticky.global.21
	.section	sticky_globals,"ao",@progbits,.Lsticky.padded..str.7,unique,10
	.p2align	3, 0x0
.Lsticky.global.21:
	.quad	(.Lsticky.padded..str.7-.Lsticky.global.21)+16
	.quad	0                               # 0x0
	.quad	9                               # 0x9
	.long	16                              # 0x10
	.long	16                              # 0x10
	.long	0                               # 0x0
	.long	0                               # 0x0
	.size	.Lsticky.global.21, 40

	.type	.Lsticky.padded..str.8,@object  # @sticky.padded..str.8
	.section	.rodata,"a",@progbits
.Lsticky.padded..str.8:
	.zero	16,223
	.asciz	"sized"
	.zero	16,223
	.size	.Lsticky.padded..str.8, 38

	.type	.Lsticky.global.22,@object      # @sticky.global.22
	.section	sticky_globals,"ao",@progbits,.Lsticky.padded..str.8,unique,11
	.p2align	3, 0x0
.Lsticky.global.22:
	.quad	(.Lsticky.padded..str.8-.Lsticky.global.22)+16
	.quad	0                               # 0x0
	.quad	6                               # 0x6
	.long	16                              # 0x10
	.long	16                              # 0x10
	.long	0                               # 0x0
	.long	0                               # 0x0
	.size	.Lsticky.global.22, 40

	.type	.Lsticky.note,@object           # @sticky.note
	.section	.note.stickymalloc,"a",@note
	.p2align	2, 0x0
.Lsticky.note:
	.long	13                              # 0xd
	.long	4                               # 0x4
	.long	1                               # 0x1
	.asciz	"stickymalloc\000\000\000"
	.long	1                               # 0x1
	.size	.Lsticky.note, 32

	.type	.Lsticky.note.23,@object        # @sticky.note.23
	.p2align	2, 0x0
.Lsticky.note.23:
	.long	13                              # 0xd
	.long	4                               # 0x4
	.long	4                               # 0x4
	.asciz	"stickymalloc\000\000\000"
	.long	1                               # 0x1
	.size	.Lsticky.note.23, 32

	.hidden	__start_sticky_globals
	.hidden	__stop_sticky_globals
	.section	.init_array.1,"awG",@init_array,__sticky_load.1.5,comdat
	.p2align	3, 0x0
	.quad	__sticky_load.1.5
	.section	.fini_array.1,"awG",@fini_array,__sticky_unload.1,comdat
	.p2align	3, 0x0
	.quad	__sticky_unload.1
.set .L.str, .Lsticky.padded..str+16
	.size	.L.str, 5
.set .L.str.1, .Lsticky.padded..str.1+16
	.size	.L.str.1, 5
	.globl	table
.set table, .Lsticky.padded.table+16
	.size	table, 16
.set .L.str.2, .Lsticky.padded..str.2+16
	.size	.L.str.2, 7
.set back, .Lsticky.padded.back+16
	.size	back, 200
.set .L.str.3, .Lsticky.padded..str.3+16
	.size	.L.str.3, 5
.set .L.str.4, .Lsticky.padded..str.4+16
	.size	.L.str.4, 7
.set .L.str.5, .Lsticky.padded..str.5+16
	.size	.L.str.5, 1
.set .L.str.6, .Lsticky.padded..str.6+16
	.size	.L.str.6, 6
.set .L.str.7, .Lsticky.padded..str.7+16
	.size	.L.str.7, 9
.set .L.str.8, .Lsticky.padded..str.8+16
	.size	.L.str.8, 6
	.weak	__start_sticky_globals
	.weak	__stop_sticky_globals
	.ident	"Debian clang version 19.1.7 (3~deb12u1)"
	.section	".note.GNU-stack","",@progbits
	.addrsig
	.addrsig_sym __sticky_alloca
	.addrsig_sym __sticky_load.1.5
	.addrsig_sym __sticky_register
	.addrsig_sym __sticky_unload.1
	.addrsig_sym __sticky_unregister
	.addrsig_sym __sticky_state.1
	.addrsig_sym .Lsticky.padded..str
	.addrsig_sym .Lsticky.global
	.addrsig_sym .Lsticky.padded..str.1
	.addrsig_sym .Lsticky.global.11
	.addrsig_sym .Lsticky.padded.table
	.addrsig_sym .Lsticky.global.12
	.addrsig_sym .Lsticky.padded..str.2
	.addrsig_sym .Lsticky.global.14
	.addrsig_sym .Lsticky.padded.back
	.addrsig_sym .Lsticky.global.15
	.addrsig_sym .Lsticky.padded..str.3
	.addrsig_sym .Lsticky.global.17
	.addrsig_sym .Lsticky.padded..str.4
	.addrsig_sym .Lsticky.global.18
	.addrsig_sym .Lsticky.padded..str.5
	.addrsig_sym .Lsticky.global.19
	.addrsig_sym .Lsticky.padded..str.6
	.addrsig_sym .Lsticky.global.20
	.addrsig_sym .Lsticky.padded..str.7
	.addrsig_sym .Lsticky.global.21
	.addrsig_sym .Lsticky.padded..str.8
	.addrsig_sym .Lsticky.global.22
	.addrsig_sym .Lsticky.note
	.addrsig_sym .Lsticky.note.23
	.addrsig_sym __start_sticky_globals
	.addrsig_sym __stop_sticky_globals
	.addrsig_sym .L.str
	.addrsig_sym .L.str.1
	.addrsig_sym table
	.addrsig_sym .L.str.2
	.addrsig_sym back
	.addrsig_sym .L.str.3
	.addrsig_sym .L.str.4
	.addrsig_sym .L.str.5
	.addrsig_sym .L.str.6
	.addrsig_sym .L.str.7
	.addrsig_sym .L.str.8
