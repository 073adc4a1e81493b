# SPDX-License-Identifier: GPL-2.0
# The bare hop with a static key that Linux 6.12 to 7.3 emit without IBT, as a
# sketch. Edit a copy, and: tailcost compare examples/hop-6.12.s my-hop.s

	.nops 5
	xor rax, rax
	push rbp
	mov rbp, rsp
tail_entry:
	cmp rax, 33
	ja 1f
	push rax			# the count
	mov rax, rsp
	jmp 2f
1:	push rax			# or the pointer to a caller's count
2:	push rax			# the pointer

	movabs rsi, map
	mov edx, position + 1

	{disp32} mov rax, [rbp - 16]
	cmp qword ptr [rax], 33
	jae out
	.nops 5				# jmp out, while the slot is empty
	add qword ptr [rax], 1
	pop rax
	pop rax
	jmp next

out:	mov eax, position
	leave
	ret
