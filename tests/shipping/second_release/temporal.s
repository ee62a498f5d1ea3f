	.text
	.file	"program.c"
	.globl	poke                            # -- Begin function poke
	.p2align	4, 0x90
	.type	poke,@function
poke:                                   # @poke
	.cfi_startproc
# %bb.0:
	movq	%rdi, kept(%rip)
	movq	%rdi, %rax
	shrq	$4, %rax
	andq	__sticky_state.1(%rip), %rax
	movq	__sticky_state.1+8(%rip), %rcx
	movq	%rdi, %rdx
	shrq	$37, %rdx
	xorb	(%rcx,%rax), %dl
	testb	$15, %dl
	jne	.LBB0_1
.LBB0_3:
	movb	$1, (%rdi)
	retq
.LBB0_1:
	movq	%rdi, %rax
	shrq	$41, %rax
	cmpq	__sticky_state.1+16(%rip), %rax
	jne	.LBB0_3
# %bb.2:
	#APP
	leaq	-128(%rsp), %rsp
	pushq	%rdi
	pushq	$7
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
	jl	.LBB1_5
# %bb.1:
	leaq	8(%rsi), %rax
	movq	%rax, %rcx
	shrq	$4, %rcx
	andq	__sticky_state.1(%rip), %rcx
	movq	__sticky_state.1+8(%rip), %rdx
	movq	%rax, %rdi
	shrq	$37, %rdi
	xorb	(%rdx,%rcx), %dil
	testb	$15, %dil
	jne	.LBB1_2
.LBB1_4:
	movq	8(%rsi), %rax
	movq	%rax, mistake(%rip)
.LBB1_5:
	pushq	%rbx
	.cfi_def_cfa_offset 16
	subq	$16, %rsp
	.cfi_def_cfa_offset 32
	.cfi_offset %rbx, -16
	callq	end_a_scope
	leaq	.L.str(%rip), %rdi
	callq	makes
	testl	%eax, %eax
	je	.LBB1_7
# %bb.6:
	movq	kept(%rip), %rdi
	callq	poke
.LBB1_7:
	movl	$16, %edi
	callq	malloc@PLT
	movq	%rax, %rcx
	shrq	$4, %rcx
	andq	__sticky_state.1(%rip), %rcx
	movq	__sticky_state.1+8(%rip), %rdx
	movq	%rax, %rsi
	shrq	$37, %rsi
	xorb	(%rdx,%rcx), %sil
	testb	$15, %sil
	jne	.LBB1_8
.LBB1_10:
	movaps	.LCPI1_0(%rip), %xmm0           # xmm0 = [120,120,120,120,120,120,120,120,120,120,120,120,120,120,120,120]
	movups	%xmm0, (%rax)
	movq	%rax, 8(%rsp)
	leaq	.L.str.1(%rip), %rdi
	callq	makes
	testl	%eax, %eax
	jne	.LBB1_15
# %bb.11:
	movq	8(%rsp), %rax
	leaq	15(%rax), %rcx
	movq	%rcx, %rdx
	shrq	$4, %rdx
	andq	__sticky_state.1(%rip), %rdx
	movq	__sticky_state.1+8(%rip), %rsi
	movq	%rcx, %rdi
	shrq	$37, %rdi
	xorb	(%rsi,%rdx), %dil
	testb	$15, %dil
	jne	.LBB1_12
.LBB1_14:
	movb	$0, 15(%rax)
.LBB1_15:
	movq	8(%rsp), %rdi
	callq	strlen@PLT
	movl	$1, %ebx
	cmpq	$15, %rax
	jne	.LBB1_21
# %bb.16:
	movq	8(%rsp), %rdi
	callq	sticky_own_pages@PLT
	movq	%rax, 8(%rsp)
	cmpq	$0, 8(%rsp)
	je	.LBB1_21
# %bb.17:
	movl	$1, %ebx
	movl	$1, %edi
	callq	sticky_compartment_push@PLT
	testl	%eax, %eax
	jne	.LBB1_21
# %bb.18:
	callq	sticky_compartment_pop@PLT
	testl	%eax, %eax
	jne	.LBB1_21
# %bb.19:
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
	je	.LBB1_21
# %bb.20:
	movq	8(%rsp), %rdi
	callq	poke
.LBB1_21:
	movl	%ebx, %eax
	addq	$16, %rsp
	.cfi_def_cfa_offset 16
	popq	%rbx
	.cfi_def_cfa_offset 8
	retq
.LBB1_8:
	.cfi_def_cfa_offset 32
	movq	%rax, %rcx
	shrq	$41, %rcx
	cmpq	__sticky_state.1+16(%rip), %rcx
	jne	.LBB1_10
# %bb.9:
	#APP
	leaq	-128(%rsp), %rsp
	pushq	%rax
	pushq	$67
	callq	*__sticky_check@GOTPCREL(%rip)
	#NO_APP
	jmp	.LBB1_10
.LBB1_2:
	.cfi_def_cfa_offset 8
	.cfi_restore %rbx
	movq	%rax, %rcx
	shrq	$41, %rcx
	cmpq	__sticky_state.1+16(%rip), %rcx
	jne	.LBB1_4
# %bb.3:
	#APP
	leaq	-128(%rsp), %rsp
	pushq	%rax
	pushq	$34
	callq	*__sticky_check@GOTPCREL(%rip)
	#NO_APP
	jmp	.LBB1_4
.LBB1_12:
	.cfi_def_cfa_offset 32
	.cfi_offset %rbx, -16
	movq	%rcx, %rdx
	shrq	$41, %rdx
	cmpq	__sticky_state.1+16(%rip), %rdx
	jne	.LBB1_14
# %bb.13:
	#APP
	leaq	-128(%rsp), %rsp
	pushq	%rcx
	pushq	$7
	callq	*__sticky_check@GOTPCREL(%rip)
	#NO_APP
	jmp	.LBB1_14
.Lfunc_end1:
	.size	main, .Lfunc_end1-main
	.cfi_endproc
                                        # -- End function
	.p2align	4, 0x90                         # -- Begin function end_a_scope
	.type	end_a_scope,@function
end_a_scope:                            # @end_a_scope
	.cfi_startproc
# %bb.0:
	subq	$24, %rsp
	.cfi_def_cfa_offset 32
	movq	%rsp, %rdi
	callq	poke
	leaq	.L.str.4(%rip), %rdi
	callq	makes
	testl	%eax, %eax
	je	.LBB2_2
# %bb.1:
	movq	kept(%rip), %rdi
	callq	poke
.LBB2_2:
	addq	$24, %rsp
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
	.section	.text.__sticky_load.1.16,"axG",@progbits,__sticky_load.1.16,comdat
	.hidden	__sticky_load.1.16              # -- Begin function __sticky_load.1.16
	.weak	__sticky_load.1.16
	.p2align	4, 0x90
	.type	__sticky_load.1.16,@function
__sticky_load.1.16:                     # @__sticky_load.1.16
	.cfi_startproc
# %bb.0:
	pushq	%rax
	.cfi_def_cfa_offset 16
	leaq	__sticky_state.1(%rip), %rdx
	movq	__start_sticky_globals@GOTPCREL(%rip), %rcx
	movq	__stop_sticky_globals@GOTPCREL(%rip), %r8
	movl	$1, %edi
	movl	$16, %esi
	callq	__sticky_register@PLT
	popq	%rax
	.cfi_def_cfa_offset 8
	retq
.Lfunc_end4:
	.size	__sticky_load.1.16, .Lfunc_end4-__sticky_load.1.16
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

	.type	.L.str,@object                  # @.str
	.section	.rodata.str1.1,"aMS",@progbits,1
.L.str:
	.asciz	"return"
	.size	.L.str, 7

	.type	.L.str.1,@object                # @.str.1
.L.str.1:
	.asciz	"read"
	.size	.L.str.1, 5

	.type	.L.str.2,@object                # @.str.2
.L.str.2:
	.asciz	"freed"
	.size	.L.str.2, 6

	.type	.L.str.3,@object                # @.str.3
.L.str.3:
	.zero	1
	.size	.L.str.3, 1

	.type	.L.str.4,@object                # @.str.4
.L.str.4:
	.asciz	"scope"
	.size	.L.str.4, 6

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

	.type	.Lsticky.note,@object           # @sticky.note
	.section	.note.stickymalloc,"a",@note
	.p2align	2, 0x0
.Lsticky.note:
	.long	13                              # 0xd
	.long	4                               # 0x4
	.long	16                              # 0x10
	.asciz	"stickymalloc\000\000\000"
	.long	1                               # 0x1
	.size	.Lsticky.note, 32

	.hidden	__start_sticky_globals
	.hidden	__stop_sticky_globals
	.section	.init_array.1,"awG",@init_array,__sticky_load.1.16,comdat
	.p2align	3, 0x0
	.quad	__sticky_load.1.16
	.section	.fini_array.1,"awG",@fini_array,__sticky_unload.1,comdat
	.p2align	3, 0x0
	.quad	__sticky_unload.1
	.weak	__start_sticky_globals
	.weak	__stop_sticky_globals
	.ident	"Debian clang version 19.1.7 (3~deb12u1)"
	.section	".note.GNU-stack","",@progbits
	.addrsig
	.addrsig_sym __sticky_load.1.16
	.addrsig_sym __sticky_register
	.addrsig_sym __sticky_unload.1
	.addrsig_sym __sticky_unregister
	.addrsig_sym kept
	.addrsig_sym __sticky_state.1
	.addrsig_sym .Lsticky.note
	.addrsig_sym __start_sticky_globals
	.addrsig_sym __stop_sticky_globals
