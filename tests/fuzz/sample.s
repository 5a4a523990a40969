# The seed of the elf target: a little of everything that profd reads in a binary. It is never run.
        .cfi_sections .eh_frame, .debug_frame
        .macro function name
        .globl \name
        .type \name, @function
\name:  .cfi_startproc
        .endm
        .macro done name
        .cfi_endproc
        .size \name, . - \name
        .endm

        .text
        .globl _start
_start: xor %ebp, %ebp
        call external@PLT
        hlt

        function framed
        .cfi_personality 0x1b, body
        .cfi_lsda 0x1b, body
        push %rbp
        .cfi_def_cfa_offset 16
        .cfi_offset %rbp, -16
        mov %rsp, %rbp
        .cfi_def_cfa_register %rbp
        nop
        .cfi_escape 0x0f, 3, 0x76, 0x78, 0x06  # The CFA is at rbp - 8, as in a realigned frame.
        .cfi_escape 0x10, 3, 2, 0x76, 0x70     # rbx is at rbp - 16.
        nop
        .cfi_escape 0x0f, 10, 0x77, 8, 0x79, 0, 0x38, 0x1e, 0x22, 0x06, 0x23, 8  # As in OpenSSL.
        nop
        .cfi_def_cfa %rsp, 0
        .cfi_register %rip, %rdi
        nop
        .cfi_undefined %rip
        ret
        done framed
        .byte 0x0f, 0x05, 0x48, 0x85, 0xc0, 0x7c, 0, 0x74, 0, 0xc3  # The end of glibc's clone.
        mov $15, %rax                                               # musl's signal trampoline.
        syscall

        function trampoline
        .cfi_signal_frame
        .cfi_escape 0x0f, 4, 0x77, 0xa0, 0x01, 0x06  # The CFA is at rsp + 160.
        syscall
        done trampoline

        function jumper  # As in the vdso.
        jmp body
        done jumper
        .type body, @function
body:   .cfi_startproc
        ret
        done body

go_text:
        .fill 48, 1, 0x90

        .section .init, "ax"
        sub $8, %rsp
        add $8, %rsp
        ret

        .section .init_array, "aw"
        .quad body

        .section .gnu_debuglink
        .asciz "a.debug"
        .long 1

        .section .gopclntab, "aw"  # As of Go 1.20.
        .balign 8
table:  .long 0xfffffff1
        .byte 0, 0, 1, 8
        .quad 2, 0, go_text, .Lnames - table, 0, 0, .Lvalues - table, .Lfunctions - table
.Lnames:
        .asciz "main.main"
.Lsecond_name:
        .asciz "runtime.sigreturn"
.Lvalues:
        .byte 0, 2, 4, 32, 27, 31, 1, 0
.Lfunctions:
        .long 0, .Lfirst - .Lfunctions, 32, .Lsecond - .Lfunctions, 48
.Lfirst:
        .long 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0
.Lsecond:
        .long 32, .Lsecond_name - .Lnames, 0, 0, 0, 0, 0, 0, 0, 0, 0

        .section .note.GNU-stack
