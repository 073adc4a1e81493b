# SPDX-License-Identifier: GPL-2.0
# The same hop as hop-6.12.s, as fast-counter-6.12.patch makes it.

	.nops 5
	xor rax, rax
	push rbp
	mov rbp, rsp
tail_entry:
	push rax			# the count, or the pointer to a caller's count
	push rax

	movabs rsi, map
	mov edx, position + 1

	{disp32} mov rax, [rbp - 8]
	.nops 5				# jmp out, while the slot is empty
	cmp rax, 33
	jae slow
	inc rax
counted:
	add rsp, 16
	jmp next
	jmp out				# only if that were patched to a nop

slow:	je out
	cmp qword ptr [rax], 33
	jae out
	add qword ptr [rax], 1
	jmp counted

out:	mov eax, position
	leave
	ret
