// Frames as hand-written assembly has them, with CFI that is right at every instruction.
        .macro function name
        .globl \name
        .type \name, @function
\name:  .cfi_startproc
        .endm
        .macro done name
        ret
        .cfi_endproc
        .size \name, . - \name
        .endm
        .macro save register
        push %\register
        .cfi_adjust_cfa_offset 8
        .cfi_rel_offset %\register, 0
        .endm
        .macro restore register
        pop %\register
        .cfi_adjust_cfa_offset -8
        .cfi_restore %\register
        .endm
        .macro call_realigned register, callee
        mov %rsp, %\register
        .cfi_def_cfa_register %\register
        sub $256, %rsp
        and $-128, %rsp
        call \callee
        mov %\register, %rsp
        .cfi_def_cfa_register %rsp
        .endm

        .text
        function inner
        nop
        done inner

// Leaves the scratch registers alone, and uses all the others.
        function helper
        .irp register, rbx, rbp, r12, r13, r14, r15
        save \register
        mov $1, %\register
        .endr
        call inner
        .irp register, r15, r14, r13, r12, rbp, rbx
        restore \register
        .endr
        done helper

        function in_each_register
        .irp register, rax, rdx, rcx, rsi, rdi, r8, r9, r10, r11
        call_realigned \register, helper
        .endr
        .irp register, rbx, rbp, r12, r13, r14, r15
        save \register
        call_realigned \register, helper
        restore \register
        .endr
        done in_each_register

        function borrows_rax
        save rax
        mov $1, %eax
        call inner
        restore rax
        done borrows_rax

        function in_a_saved_scratch_register
        call_realigned rax, borrows_rax
        done in_a_saved_scratch_register

// Without saying so, it points rax at what looks like a return address.
        function clobbers_rax
        mov %rax, %rdx
        lea 64(%rsp), %rax
        lea inner + 1(%rip), %rcx
        mov %rcx, (%rax)
        movq $0, 8(%rax)
        call inner
        movq $0, (%rax)
        mov %rdx, %rax
        done clobbers_rax

        function in_a_clobbered_register
        call_realigned rax, clobbers_rax
        done in_a_clobbered_register

        function with_rbp_in_a_register
        mov %rbp, %r11
        .cfi_register %rbp, %r11
        mov $1, %ebp
        mov %r11, %rbp
        .cfi_restore %rbp
        done with_rbp_in_a_register

        function with_rbp_saved_from_rsp
        lea -504(%rsp), %rax
        .cfi_def_cfa %rax, 512
        sub $1024, %rsp
        and $-64, %rsp
        mov %rax, 8(%rsp)
        // The CFA is *(rsp + 8) + 512.
        .cfi_escape 0x0f, 7, 0x77, 8, 0x06, 0x0a, 0, 2, 0x22
        mov %rbp, 16(%rsp)
        // rbp is at rsp + 16.
        .cfi_escape 0x10, 6, 2, 0x77, 16
        mov $1, %ebp
        call helper
        mov 16(%rsp), %rbp
        .cfi_restore %rbp
        mov 8(%rsp), %rax
        lea 504(%rax), %rsp
        .cfi_def_cfa %rsp, 8
        done with_rbp_saved_from_rsp

        function with_return_address_in_a_register
        pop %r8
        .cfi_adjust_cfa_offset -8
        .cfi_register %rip, %r8
        call inner
        push %r8
        .cfi_adjust_cfa_offset 8
        .cfi_offset %rip, -8
        done with_return_address_in_a_register

        .section .note.GNU-stack, "", @progbits
