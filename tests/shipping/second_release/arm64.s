	.text
	.file	"program.c"
	.globl	poke                            // -- Begin function poke
	.p2align	2
	.type	poke,@function
poke:                                   // @poke
	.cfi_startproc
// %bb.0:
	mov	w8, #1                          // =0x1
	strb	w8, [x0, x1]
	ret
.Lfunc_end0:
	.size	poke, .Lfunc_end0-poke
	.cfi_endproc
                                        // -- End function
	.globl	fill                            // -- Begin function fill
	.p2align	2
	.type	fill,@function
fill:                                   // @fill
	.cfi_startproc
// %bb.0:
	tbnz	x1, #63, .LBB1_3
// %bb.1:
	add	x8, x1, #1
	mov	w9, #1                          // =0x1
.LBB1_2:                                // =>This Inner Loop Header: Depth=1
	subs	x8, x8, #1
	strb	w9, [x0], #1
	b.ne	.LBB1_2
.LBB1_3:
	ret
.Lfunc_end1:
	.size	fill, .Lfunc_end1-fill
	.cfi_endproc
                                        // -- End function
	.globl	main                            // -- Begin function main
	.p2align	2
	.type	main,@function
main:                                   // @main
	.cfi_startproc
// %bb.0:
	stp	x29, x30, [sp, #-32]!           // 16-byte Folded Spill
	.cfi_def_cfa_offset 32
	str	x19, [sp, #16]                  // 8-byte Folded Spill
	mov	x29, sp
	.cfi_def_cfa w29, 32
	.cfi_offset w19, -16
	.cfi_offset w30, -24
	.cfi_offset w29, -32
	.cfi_remember_state
	cmp	w0, #2
	b.lt	.LBB2_2
// %bb.1:
	ldr	x8, [x1, #8]
	adrp	x9, mistake
	str	x8, [x9, :lo12:mistake]
.LBB2_2:
	mov	w8, #16                         // =0x10
	mov	w0, w8
	bl	malloc
	mov	x19, x0
	adrp	x0, .L.str
	add	x0, x0, :lo12:.L.str
	bl	last
	mov	x1, x0
	mov	x0, x19
	bl	poke
	adrp	x0, .L.str.1
	add	x0, x0, :lo12:.L.str.1
	bl	last
	mov	x1, x0
	mov	x0, x19
	bl	fill
	adrp	x0, .L.str.2
	add	x0, x0, :lo12:.L.str.2
	bl	last
	mov	x1, x0
	adrp	x0, table
	add	x0, x0, :lo12:table
	bl	poke
	adrp	x0, back
	add	x0, x0, :lo12:back
	bl	_setjmp
	cbz	w0, .LBB2_8
// %bb.3:
	adrp	x0, .L.str.4
	add	x0, x0, :lo12:.L.str.4
	bl	last
	cmp	x0, #16
	b.ne	.LBB2_7
// %bb.4:
	mov	w8, #16                         // =0x10
	mov	x0, x19
	mov	w1, w8
	bl	sticky_share
	cbnz	w0, .LBB2_7
// %bb.5:
	mov	w0, #1                          // =0x1
	bl	sticky_compartment_enter
	cbnz	w0, .LBB2_7
// %bb.6:
	mov	x1, xzr
	mov	x0, x19
	bl	poke
.LBB2_7:
	mov	x0, x19
	bl	free
	mov	w0, wzr
	.cfi_def_cfa wsp, 32
	ldr	x19, [sp, #16]                  // 8-byte Folded Reload
	ldp	x29, x30, [sp], #32             // 16-byte Folded Reload
	.cfi_def_cfa_offset 0
	.cfi_restore w19
	.cfi_restore w30
	.cfi_restore w29
	ret
.LBB2_8:
	.cfi_restore_state
	adrp	x0, .L.str.3
	add	x0, x0, :lo12:.L.str.3
	bl	last
	add	x0, x0, #1
	bl	leave_by_longjmp
.Lfunc_end2:
	.size	main, .Lfunc_end2-main
	.cfi_endproc
                                        // -- End function
	.p2align	2                               // -- Begin function last
	.type	last,@function
last:                                   // @last
	.cfi_startproc
// %bb.0:
	stp	x29, x30, [sp, #-16]!           // 16-byte Folded Spill
	.cfi_def_cfa_offset 16
	mov	x29, sp
	.cfi_def_cfa w29, 16
	.cfi_offset w30, -8
	.cfi_offset w29, -16
	adrp	x8, mistake
	mov	x1, x0
	ldr	x8, [x8, :lo12:mistake]
	mov	x0, x8
	bl	strcmp
	mov	w8, #15                         // =0xf
	cmp	w0, #0
	cinc	x0, x8, eq
	.cfi_def_cfa wsp, 16
	ldp	x29, x30, [sp], #16             // 16-byte Folded Reload
	.cfi_def_cfa_offset 0
	.cfi_restore w30
	.cfi_restore w29
	ret
.Lfunc_end3:
	.size	last, .Lfunc_end3-last
	.cfi_endproc
                                        // -- End function
	.p2align	2                               // -- Begin function leave_by_longjmp
	.type	leave_by_longjmp,@function
leave_by_longjmp:                       // @leave_by_longjmp
	.cfi_startproc
// %bb.0:
	sub	sp, sp, #144
	.cfi_def_cfa_offset 144
	stp	d15, d14, [sp, #32]             // 16-byte Folded Spill
	stp	d13, d12, [sp, #48]             // 16-byte Folded Spill
	stp	d11, d10, [sp, #64]             // 16-byte Folded Spill
	stp	d9, d8, [sp, #80]               // 16-byte Folded Spill
	stp	x29, x30, [sp, #96]             // 16-byte Folded Spill
	str	x21, [sp, #112]                 // 8-byte Folded Spill
	stp	x20, x19, [sp, #128]            // 16-byte Folded Spill
	add	x29, sp, #96
	.cfi_def_cfa w29, 48
	.cfi_offset w19, -8
	.cfi_offset w20, -16
	.cfi_offset w21, -32
	.cfi_offset w30, -40
	.cfi_offset w29, -48
	.cfi_offset b8, -56
	.cfi_offset b9, -64
	.cfi_offset b10, -72
	.cfi_offset b11, -80
	.cfi_offset b12, -88
	.cfi_offset b13, -96
	.cfi_offset b14, -104
	.cfi_offset b15, -112
	str	xzr, [sp, #24]
	//APP
	adrp	x9, :gottprel:__sticky_free_slots
	ldr	x9, [x9, :gottprel_lo12:__sticky_free_slots]
	mrs	x16, TPIDR_EL0
	add	x9, x9, x16
	//NO_APP
	ldr	x8, [x9, #8]
	mov	x1, x0
	cbz	x8, .LBB4_3
.LBB4_1:
	ldr	x10, [x8, #8]
	mov	x11, sp
	str	x10, [x9, #8]
	orr	x9, x11, #0x1
	adrp	x10, .Lsticky.label
	add	x10, x10, :lo12:.Lsticky.label
	str	x8, [sp]
	str	x9, [x8, #8]
	mov	x9, #16                         // =0x10
	movk	x9, #5893, lsl #32
	ldr	x19, [x8]
	str	x10, [x8, #16]
	str	x9, [x8, #24]
	//APP
	adrp	x9, :gottprel:__sticky_free_slots
	ldr	x9, [x9, :gottprel_lo12:__sticky_free_slots]
	mrs	x16, TPIDR_EL0
	add	x9, x9, x16
	//NO_APP
	ldr	x8, [x9, #8]
	cbz	x8, .LBB4_4
.LBB4_2:
	ldr	x10, [x8, #8]
	add	x11, sp, #8
	adrp	x3, .Lsticky.label.10
	add	x3, x3, :lo12:.Lsticky.label.10
	add	x0, sp, #16
	mov	w2, #1                          // =0x1
	str	x10, [x9, #8]
	orr	x9, x11, #0x1
	mov	w4, #5893                       // =0x1705
	str	x8, [sp, #8]
	str	x9, [x8, #8]
	adrp	x9, .Lsticky.label.9
	add	x9, x9, :lo12:.Lsticky.label.9
	ldr	x20, [x8]
	str	x9, [x8, #16]
	mov	x9, #16                         // =0x10
	movk	x9, #5896, lsl #32
	str	x9, [x8, #24]
	bl	__sticky_alloca
	mov	x21, x0
	str	x0, [x29, #24]
	adrp	x0, .L.str.6
	add	x0, x0, :lo12:.L.str.6
	bl	last
	mov	x1, x0
	mov	x0, x19
	bl	poke
	adrp	x0, .L.str.7
	add	x0, x0, :lo12:.L.str.7
	bl	last
	mov	x1, x0
	mov	x0, x20
	bl	poke
	adrp	x0, .L.str.8
	add	x0, x0, :lo12:.L.str.8
	bl	last
	mov	x1, x0
	mov	x0, x21
	bl	poke
	adrp	x0, back
	add	x0, x0, :lo12:back
	mov	w1, #1                          // =0x1
	bl	longjmp
.LBB4_3:
	mov	w15, #1                         // =0x1
	//APP
	adrp	x16, :got:__sticky_refill
	ldr	x16, [x16, :got_lo12:__sticky_refill]
	blr	x16
	//NO_APP
	ldr	x8, [x9, #8]
	b	.LBB4_1
.LBB4_4:
	mov	w15, #1                         // =0x1
	//APP
	adrp	x16, :got:__sticky_refill
	ldr	x16, [x16, :got_lo12:__sticky_refill]
	blr	x16
	//NO_APP
	ldr	x8, [x9, #8]
	b	.LBB4_2
.Lfunc_end4:
	.size	leave_by_longjmp, .Lfunc_end4-leave_by_longjmp
	.cfi_endproc
                                        // -- End function
	.section	.text.__sticky_load.1.1,"axG",@progbits,__sticky_load.1.1,comdat
	.hidden	__sticky_load.1.1               // -- Begin function __sticky_load.1.1
	.weak	__sticky_load.1.1
	.p2align	2
	.type	__sticky_load.1.1,@function
__sticky_load.1.1:                      // @__sticky_load.1.1
	.cfi_startproc
// %bb.0:
	stp	x29, x30, [sp, #-16]!           // 16-byte Folded Spill
	.cfi_def_cfa_offset 16
	mov	x29, sp
	.cfi_def_cfa w29, 16
	.cfi_offset w30, -8
	.cfi_offset w29, -16
	adrp	x3, :got:__start_sticky_globals
	adrp	x4, :got:__stop_sticky_globals
	adrp	x2, __sticky_state.1
	add	x2, x2, :lo12:__sticky_state.1
	ldr	x3, [x3, :got_lo12:__start_sticky_globals]
	ldr	x4, [x4, :got_lo12:__stop_sticky_globals]
	mov	w0, #1                          // =0x1
	mov	w1, #1                          // =0x1
	bl	__sticky_register
	.cfi_def_cfa wsp, 16
	ldp	x29, x30, [sp], #16             // 16-byte Folded Reload
	.cfi_def_cfa_offset 0
	.cfi_restore w30
	.cfi_restore w29
	ret
.Lfunc_end5:
	.size	__sticky_load.1.1, .Lfunc_end5-__sticky_load.1.1
	.cfi_endproc
                                        // -- End function
	.section	.text.__sticky_unload.1,"axG",@progbits,__sticky_unload.1,comdat
	.hidden	__sticky_unload.1               // -- Begin function __sticky_unload.1
	.weak	__sticky_unload.1
	.p2align	2
	.type	__sticky_unload.1,@function
__sticky_unload.1:                      // @__sticky_unload.1
	.cfi_startproc
// %bb.0:
	stp	x29, x30, [sp, #-16]!           // 16-byte Folded Spill
	.cfi_def_cfa_offset 16
	mov	x29, sp
	.cfi_def_cfa w29, 16
	.cfi_offset w30, -8
	.cfi_offset w29, -16
	adrp	x0, __sticky_state.1
	add	x0, x0, :lo12:__sticky_state.1
	bl	__sticky_unregister
	.cfi_def_cfa wsp, 16
	ldp	x29, x30, [sp], #16             // 16-byte Folded Reload
	.cfi_def_cfa_offset 0
	.cfi_restore w30
	.cfi_restore w29
	ret
.Lfunc_end6:
	.size	__sticky_unload.1, .Lfunc_end6-__sticky_unload.1
	.cfi_endproc
                                        // -- End function
	.type	mistake,@object                 // @mistake
	.data
	.p2align	3, 0x0
mistake:
	.xword	.L.str.5
	.size	mistake, 8

	.type	.L.str,@object                  // @.str
	.section	.rodata.str1.1,"aMS",@progbits,1
.L.str:
	.asciz	"heap"
	.size	.L.str, 5

	.type	.L.str.1,@object                // @.str.1
.L.str.1:
	.asciz	"loop"
	.size	.L.str.1, 5

	.type	table,@object                   // @table
	.bss
	.globl	table
table:
	.zero	16
	.size	table, 16

	.type	.L.str.2,@object                // @.str.2
	.section	.rodata.str1.1,"aMS",@progbits,1
.L.str.2:
	.asciz	"global"
	.size	.L.str.2, 7

	.type	back,@object                    // @back
	.local	back
	.comm	back,312,8
	.type	.L.str.3,@object                // @.str.3
.L.str.3:
	.asciz	"none"
	.size	.L.str.3, 5

	.type	.L.str.4,@object                // @.str.4
.L.str.4:
	.asciz	"shared"
	.size	.L.str.4, 7

	.type	.L.str.5,@object                // @.str.5
.L.str.5:
	.zero	1
	.size	.L.str.5, 1

	.type	.L.str.6,@object                // @.str.6
.L.str.6:
	.asciz	"stack"
	.size	.L.str.6, 6

	.type	.L.str.7,@object                // @.str.7
.L.str.7:
	.asciz	"isolated"
	.size	.L.str.7, 9

	.type	.L.str.8,@object                // @.str.8
.L.str.8:
	.asciz	"sized"
	.size	.L.str.8, 6

	.type	.Lsticky.label,@object          // @sticky.label
	.section	.rodata,"a",@progbits
.Lsticky.label:
	.asciz	"fixed\000program.c"
	.size	.Lsticky.label, 61

	.type	.Lsticky.label.9,@object        // @sticky.label.9
.Lsticky.label.9:
	.asciz	"isolated\000program.c"
	.size	.Lsticky.label.9, 64

	.type	.Lsticky.label.10,@object       // @sticky.label.10
.Lsticky.label.10:
	.asciz	"sized\000program.c"
	.size	.Lsticky.label.10, 61

	.type	.Lsticky.note,@object           // @sticky.note
	.section	.note.stickymalloc,"a",@note
	.p2align	2, 0x0
.Lsticky.note:
	.word	13                              // 0xd
	.word	4                               // 0x4
	.word	1                               // 0x1
	.asciz	"stickymalloc\000\000\000"
	.word	1                               // 0x1
	.size	.Lsticky.note, 32

	.hidden	__sticky_state.1                // @__sticky_state.1
	.type	__sticky_state.1,@object
	.section	.data.__sticky_state.1,"awG",@progbits,__sticky_state.1,comdat
	.weak	__sticky_state.1
	.p2align	4, 0x0
__sticky_state.1:
	.xword	0                               // 0x0
	.xword	__sticky_state.1
	.xword	-1                              // 0xffffffffffffffff
	.xword	0                               // 0x0
	.xword	0
	.size	__sticky_state.1, 40

	.hidden	__start_sticky_globals
	.hidden	__stop_sticky_globals
	.section	.init_array.1,"awG",@init_array,__sticky_load.1.1,comdat
	.p2align	3, 0x0
	.xword	__sticky_load.1.1
	.section	.fini_array.1,"awG",@fini_array,__sticky_unload.1,comdat
	.p2align	3, 0x0
	.xword	__sticky_unload.1
	.weak	__start_sticky_globals
	.weak	__stop_sticky_globals
	.ident	"Debian clang version 19.1.7 (3~deb12u1)"
	.section	".note.GNU-stack","",@progbits
	.addrsig
	.addrsig_sym __sticky_alloca
	.addrsig_sym __sticky_load.1.1
	.addrsig_sym __sticky_register
	.addrsig_sym __sticky_unload.1
	.addrsig_sym __sticky_unregister
	.addrsig_sym table
	.addrsig_sym back
	.addrsig_sym .Lsticky.note
	.addrsig_sym __sticky_state.1
	.addrsig_sym __start_sticky_globals
	.addrsig_sym __stop_sticky_globals
