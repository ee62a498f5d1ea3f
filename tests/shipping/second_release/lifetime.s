	.text
	.file	"program.c"
	.globl	poke                            # -- Begin function poke
	.p2align	4, 0x90
	.type	poke,@function
poke:                                   # @poke
	.cfi_startproc
# %bb.0:
	movq	%rdi, kept(%rip)
	#APP
	leaq	-128(%rsp), %rsp
	pushq	%rdi
	pushq	$5
	callq	*__sticky_check@GOTPCREL(%rip)
	#NO_APP
	movb	$1, (%rdi)
	retq
.Lfunc_end0:
	.size	poke, .Lfunc_end0-poke
	.cfi_endproc
                                        # -- End function
	.section	.rodata.cst16,"aM",@progbits,16
	.p2align	4, 0x0                          # -- Begin function main
.LCPI1_0:
	.zero	16,120
	.text
	.globl	main
	.p2align	4, 0x90
	.type	main,@function
main:                                   # @main
	.cfi_startproc
# %bb.0:
	cmpl	$2, %edi
	jl	.LBB1_4
# %bb.1:
	cmpb	$-33, 15(%rsi)
	je	.LBB1_2
.LBB1_3:
	movq	8(%rsi), %rax
	movq	%rax, mistake(%rip)
.LBB1_4:
	pushq	%rbx
	.cfi_def_cfa_offset 16
	subq	$16, %rsp
	.cfi_def_cfa_offset 32
	.cfi_offset %rbx, -16
	callq	end_a_scope
	leaq	.L.str(%rip), %rdi
	callq	makes
	testl	%eax, %eax
	je	.LBB1_6
# %bb.5:
	movq	kept(%rip), %rdi
	callq	poke
.LBB1_6:
	movl	$16, %edi
	callq	malloc@PLT
	cmpb	$-33, 15(%rax)
	je	.LBB1_7
# %bb.8:
	cmpb	$-33, (%rax)
	je	.LBB1_9
.LBB1_10:
	movaps	.LCPI1_0(%rip), %xmm0           # xmm0 = [120,120,120,120,120,120,120,120,120,120,120,120,120,120,120,120]
	movups	%xmm0, (%rax)
	movq	%rax, 8(%rsp)
	leaq	.L.str.1(%rip), %rdi
	callq	makes
	testl	%eax, %eax
	jne	.LBB1_14
# %bb.11:
	movq	8(%rsp), %rax
	cmpb	$-33, 15(%rax)
	je	.LBB1_12
.LBB1_13:
	movb	$0, 15(%rax)
.LBB1_14:
	movq	8(%rsp), %rdi
	callq	strlen@PLT
	movl	$1, %ebx
	cmpq	$15, %rax
	jne	.LBB1_20
# %bb.15:
	movq	8(%rsp), %rdi
	callq	sticky_own_pages@PLT
	movq	%rax, 8(%rsp)
	cmpq	$0, 8(%rsp)
	je	.LBB1_20
# %bb.16:
	movl	$1, %ebx
	movl	$1, %edi
	callq	sticky_compartment_push@PLT
	testl	%eax, %eax
	jne	.LBB1_20
# %bb.17:
	callq	sticky_compartment_pop@PLT
	testl	%eax, %eax
	jne	.LBB1_20
# %bb.18:
	movq	8(%rsp), %rdi
	callq	free@PLT
	movl	$16, %edi
	callq	malloc@PLT
	movq	%rax, 8(%rsp)
	movq	8(%rsp), %rdi
	callq	free@PLT
	leaq	.L.str.2(%rip), %rdi
	callq	makes
	xorl	%ebx, %ebx
	testl	%eax, %eax
	je	.LBB1_20
# %bb.19:
	movq	8(%rsp), %rdi
	callq	poke
.LBB1_20:
	movl	%ebx, %eax
	addq	$16, %rsp
	.cfi_def_cfa_offset 16
	popq	%rbx
	.cfi_def_cfa_offset 8
	retq
.LBB1_7:
	.cfi_def_cfa_offset 32
	#APP
	leaq	-128(%rsp), %rsp
	pushq	%rax
	pushq	$65
	callq	*__sticky_check@GOTPCREL(%rip)
	#NO_APP
	cmpb	$-33, (%rax)
	jne	.LBB1_10
.LBB1_9:
	#APP
	leaq	-128(%rsp), %rsp
	pushq	%rax
	pushq	$65
	callq	*__sticky_check@GOTPCREL(%rip)
	#NO_APP
	jmp	.LBB1_10
.LBB1_2:
	.cfi_def_cfa_offset 8
	.cfi_restore %rbx
	leaq	8(%rsi), %rax
	#APP
	leaq	-128(%rsp), %rsp
	pushq	%rax
	pushq	$32
	callq	*__sticky_check@GOTPCREL(%rip)
	#NO_APP
	jmp	.LBB1_3
.LBB1_12:
	.cfi_def_cfa_offset 32
	.cfi_offset %rbx, -16
	leaq	15(%rax), %rcx
	#APP
	leaq	-128(%rsp), %rsp
	pushq	%rcx
	pushq	$5
	callq	*__sticky_check@GOTPCREL(%rip)
	#NO_APP
	jmp	.LBB1_13
.Lfunc_end1:
	.size	main, .Lfunc_end1-main
	.cfi_endproc
                                        # -- End function
	.p2align	4, 0x90                         # -- Begin function end_a_scope
	.type	end_a_scope,@function
end_a_scope:                            # @end_a_scope
	.cfi_startproc
# %bb.0:
	pushq	%rbx
	.cfi_def_cfa_offset 16
	subq	$32, %rsp
	.cfi_def_cfa_offset 48
	.cfi_offset %rbx, -16
	movq	$0, 24(%rsp)
	leaq	.Lsticky.label(%rip), %rcx
	leaq	16(%rsp), %rdi
	movl	$16, %esi
	movl	$16, %edx
	movl	$4613, %r8d                     # imm = 0x1205
	callq	__sticky_declare@PLT
	movq	%rax, 8(%rsp)
	movq	(%rax), %rbx
	movq	8(%rsp), %rdi
	callq	__sticky_open@PLT
	movq	%rbx, %rdi
	callq	poke
	movq	8(%rsp), %rdi
	callq	__sticky_close@PLT
	leaq	.L.str.4(%rip), %rdi
	callq	makes
	testl	%eax, %eax
	je	.LBB2_2
# %bb.1:
	movq	kept(%rip), %rdi
	callq	poke
.LBB2_2:
	cmpq	$0, 24(%rsp)
	je	.LBB2_4
# %bb.3:
	leaq	16(%rsp), %rdi
	xorl	%esi, %esi
	callq	__sticky_release@PLT
.LBB2_4:
	addq	$32, %rsp
	.cfi_def_cfa_offset 16
	popq	%rbx
	.cfi_def_cfa_offset 8
	retq
.Lfunc_end2:
	.size	end_a_scope, .Lfunc_end2-end_a_scope
	.cfi_endproc
                                        # -- End function
	.p2align	4, 0x90                         # -- Begin function makes
	.type	makes,@function
makes:                                  # @makes
	.cfi_startproc
# %bb.0:
	pushq	%rax
	.cfi_def_cfa_offset 16
	movq	%rdi, %rsi
	movq	mistake(%rip), %rdi
	callq	strcmp@PLT
	xorl	%ecx, %ecx
	testl	%eax, %eax
	sete	%cl
	movl	%ecx, %eax
	popq	%rcx
	.cfi_def_cfa_offset 8
	retq
.Lfunc_end3:
	.size	makes, .Lfunc_end3-makes
	.cfi_endproc
                                        # -- End function
	.section	.text.__sticky_load.1.35,"axG",@progbits,__sticky_load.1.35,comdat
	.hidden	__sticky_load.1.35              # -- Begin function __sticky_load.1.35
	.weak	__sticky_load.1.35
	.p2align	4, 0x90
	.type	__sticky_load.1.35,@function
__sticky_load.1.35:                     # @__sticky_load.1.35
	.cfi_startproc
# %bb.0:
	pushq	%rax
	.cfi_def_cfa_offset 16
	leaq	__sticky_state.1(%rip), %rdx
	movq	__start_sticky_globals@GOTPCREL(%rip), %rcx
	movq	__stop_sticky_globals@GOTPCREL(%rip), %r8
	movl	$1, %edi
	movl	$35, %esi
	callq	__sticky_register@PLT
	popq	%rax
	.cfi_def_cfa_offset 8
	retq
.Lfunc_end4:
	.size	__sticky_load.1.35, .Lfunc_end4-__sticky_load.1.35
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
.Lfunc_end5:
	.size	__sticky_unload.1, .Lfunc_end5-__sticky_unload.1
	.cfi_endproc
                                        # -- End function
	.type	kept,@object                    # @kept
	.local	kept
	.comm	kept,8,8
	.type	mistake,@object                 # @mistake
	.data
	.p2align	3, 0x0
mistake:
	.quad	.L.str.3
	.size	mistake, 8

	.type	.Lsticky.label,@object          # @sticky.label
	.section	.rodata,"a",@progbits
.Lsticky.label:
	.asciz	"inner\000program.c"
	.size	.Lsticky.label, 62

	.type	.Lsticky.padded..str,@object    # @sticky.padded..str
.Lsticky.padded..str:
	.zero	16,223
	.asciz	"return"
	.zero	16,223
	.size	.Lsticky.padded..str, 39

	.type	.Lsticky.global,@object         # @sticky.global
	.section	sticky_globals,"ao",@progbits,.Lsticky.padded..str,unique,1
	.p2align	3, 0x0
.Lsticky.global:
	.quad	(.Lsticky.padded..str-.Lsticky.global)+16
	.quad	0                               # 0x0
	.quad	7                               # 0x7
	.long	16                              # 0x10
	.long	16                              # 0x10
	.long	0                               # 0x0
	.long	0                               # 0x0
	.size	.Lsticky.global, 40

	.type	.Lsticky.padded..str.1,@object  # @sticky.padded..str.1
	.section	.rodata,"a",@progbits
.Lsticky.padded..str.1:
	.zero	16,223
	.asciz	"read"
	.zero	16,223
	.size	.Lsticky.padded..str.1, 37

	.type	.Lsticky.global.5,@object       # @sticky.global.5
	.section	sticky_globals,"ao",@progbits,.Lsticky.padded..str.1,unique,2
	.p2align	3, 0x0
.Lsticky.global.5:
	.quad	(.Lsticky.padded..str.1-.Lsticky.global.5)+16
	.quad	0                               # 0x0
	.quad	5                               # 0x5
	.long	16                              # 0x10
	.long	16                              # 0x10
	.long	0                               # 0x0
	.long	0                               # 0x0
	.size	.Lsticky.global.5, 40

	.type	.Lsticky.padded..str.2,@object  # @sticky.padded..str.2
	.section	.rodata,"a",@progbits
.Lsticky.padded..str.2:
	.zero	16,223
	.asciz	"freed"
	.zero	16,223
	.size	.Lsticky.padded..str.2, 38

	.type	.Lsticky.global.6,@object       # @sticky.global.6
	.section	sticky_globals,"ao",@progbits,.Lsticky.padded..str.2,unique,3
	.p2align	3, 0x0
.Lsticky.global.6:
	.quad	(.Lsticky.padded..str.2-.Lsticky.global.6)+16
	.quad	0                               # 0x0
	.quad	6                               # 0x6
	.long	16                              # 0x10
	.long	16                              # 0x10
	.long	0                               # 0x0
	.long	0                               # 0x0
	.size	.Lsticky.global.6, 40

	.type	.Lsticky.padded..str.3,@object  # @sticky.padded..str.3
	.section	.rodata,"a",@progbits
.Lsticky.padded..str.3:
	.zero	16,223
	.zero	1
	.zero	16,223
	.size	.Lsticky.padded..str.3, 33

	.type	.Lsticky.global.7,@object       # @sticky.global.7
	.section	sticky_globals,"ao",@progbits,.Lsticky.padded..str.3,unique,4
	.p2align	3, 0x0
.Lsticky.global.7:
	.quad	(.Lsticky.padded..str.3-.Lsticky.global.7)+16
	.quad	0                               # 0x0
	.quad	1                               # 0x1
	.long	16                              # 0x10
	.long	16                              # 0x10
	.long	0                               # 0x0
	.long	0                               # 0x0
	.size	.Lsticky.global.7, 40

	.type	.Lsticky.padded..str.4,@object  # @sticky.padded..str.4
	.section	.rodata,"a",@progbits
.Lsticky.padded..str.4:
	.zero	16,223
	.asciz	"scope"
	.zero	16,223
	.size	.Lsticky.padded..str.4, 38

	.type	.Lsticky.global.8,@object       # @sticky.global.8
	.section	sticky_globals,"ao",@progbits,.Lsticky.padded..str.4,unique,5
	.p2align	3, 0x0
.Lsticky.global.8:
	.quad	(.Lsticky.padded..str.4-.Lsticky.global.8)+16
	.quad	0                               # 0x0
	.quad	6                               # 0x6
	.long	16                              # 0x10
	.long	16                              # 0x10
	.long	0                               # 0x0
	.long	0                               # 0x0
	.size	.Lsticky.global.8, 40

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

	.type	.Lsticky.note.9,@object         # @sticky.note.9
	.p2align	2, 0x0
.Lsticky.note.9:
	.long	13                              # 0xd
	.long	4                               # 0x4
	.long	2                               # 0x2
	.asciz	"stickymalloc\000\000\000"
	.long	1                               # 0x1
	.size	.Lsticky.note.9, 32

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

	.hidden	__start_sticky_globals
	.hidden	__stop_sticky_globals
	.section	.init_array.1,"awG",@init_array,__sticky_load.1.35,comdat
	.p2align	3, 0x0
	.quad	__sticky_load.1.35
	.section	.fini_array.1,"awG",@fini_array,__sticky_unload.1,comdat
	.p2align	3, 0x0
	.quad	__sticky_unload.1
.set .L.str, .Lsticky.padded..str+16
	.size	.L.str, 7
.set .L.str.1, .Lsticky.padded..str.1+16
	.size	.L.str.1, 5
.set .L.str.2, .Lsticky.padded..str.2+16
	.size	.L.str.2, 6
.set .L.str.3, .Lsticky.padded..str.3+16
	.size	.L.str.3, 1
.set .L.str.4, .Lsticky.padded..str.4+16
	.size	.L.str.4, 6
	.weak	__start_sticky_globals
	.weak	__stop_sticky_globals
	.ident	"Debian clang version 19.1.7 (3~deb12u1)"
	.section	".note.GNU-stack","",@progbits
	.addrsig
	.addrsig_sym __sticky_release
	.addrsig_sym __sticky_declare
	.addrsig_sym __sticky_close
	.addrsig_sym __sticky_open
	.addrsig_sym __sticky_load.1.35
	.addrsig_sym __sticky_register
	.addrsig_sym __sticky_unload.1
	.addrsig_sym __sticky_unregister
	.addrsig_sym kept
	.addrsig_sym .Lsticky.padded..str
	.addrsig_sym .Lsticky.global
	.addrsig_sym .Lsticky.padded..str.1
	.addrsig_sym .Lsticky.global.5
	.addrsig_sym .Lsticky.padded..str.2
	.addrsig_sym .Lsticky.global.6
	.addrsig_sym .Lsticky.padded..str.3
	.addrsig_sym .Lsticky.global.7
	.addrsig_sym .Lsticky.padded..str.4
	.addrsig_sym .Lsticky.global.8
	.addrsig_sym .Lsticky.note
	.addrsig_sym .Lsticky.note.9
	.addrsig_sym __sticky_state.1
	.addrsig_sym __start_sticky_globals
	.addrsig_sym __stop_sticky_globals
	.addrsig_sym .L.str
	.addrsig_sym .L.str.1
	.addrsig_sym .L.str.2
	.addrsig_sym .L.str.3
	.addrsig_sym .L.str.4
