"""Machine code that spreads a kernel's shares over threads.

Waking a Python thread takes as long as simulating a thousand rows. So a helper that has been woken
stays in `serve` for a while, without the GIL, and joins each new call within a microsecond.
"""

import ctypes
import os
from functools import cache
from typing import Any, NamedTuple

from dynnet.engine.emitter.machine import compile_module, current_target

IDLE_TURNS = 1000  # Times that a helper gives way before it goes back to sleep: about 1 ms.
GIVE_WAY = "sched_yield" if os.name == "posix" else "SwitchToThread"

TEXT = f"""
%Board = type {{ i64, ptr, i64 }}               ; helpers awake, the posted call, its free seats
%Call = type {{ ptr, ptr, i64, i64, i64 }}      ; kernel, arrays, shares, next share, helpers gone

declare i32 @{GIVE_WAY}()

; Run shares until none is left. The seat says which working memory is this thread's.
define internal void @work(ptr %call, i64 %seat) nounwind {{
  %given = load {{ ptr, ptr, i64 }}, ptr %call
  %kernel = extractvalue {{ ptr, ptr, i64 }} %given, 0
  %arrays = extractvalue {{ ptr, ptr, i64 }} %given, 1
  %shares = extractvalue {{ ptr, ptr, i64 }} %given, 2
  %next = getelementptr %Call, ptr %call, i32 0, i32 3
  br label %claim
claim:
  %share = atomicrmw add ptr %next, i64 1 seq_cst
  %exists = icmp slt i64 %share, %shares
  br i1 %exists, label %run, label %done
run:
  call void %kernel(ptr %arrays, i64 %share, i64 %seat)
  br label %claim
done:
  ret void
}}

; Post a call, work on it, and wait for the helpers that took a seat. None is ever waited for to
; arrive, and a caller that finds another's call on the board works alone.
define void @lead(ptr %board, ptr %kernel, ptr %arrays, i64 %shares, i64 %seats) nounwind {{
  %call = alloca %Call
  %with.kernel = insertvalue %Call zeroinitializer, ptr %kernel, 0
  %with.arrays = insertvalue %Call %with.kernel, ptr %arrays, 1
  %filled = insertvalue %Call %with.arrays, i64 %shares, 2
  store %Call %filled, ptr %call
  %gone = getelementptr %Call, ptr %call, i32 0, i32 4
  %posted = getelementptr %Board, ptr %board, i32 0, i32 1
  %free = getelementptr %Board, ptr %board, i32 0, i32 2
  %attempt = cmpxchg ptr %posted, ptr null, ptr %call seq_cst seq_cst
  %is.posted = extractvalue {{ ptr, i1 }} %attempt, 1
  br i1 %is.posted, label %together, label %alone
alone:
  call void @work(ptr %call, i64 0)
  ret void
together:
  store atomic i64 %seats, ptr %free seq_cst, align 8
  call void @work(ptr %call, i64 0)
  %left = atomicrmw xchg ptr %free, i64 0 seq_cst
  %untaken = call i64 @llvm.smax.i64(i64 %left, i64 0)
  %taken = sub i64 %seats, %untaken
  br label %check
check:
  %count = load atomic i64, ptr %gone seq_cst, align 8
  %all.gone = icmp eq i64 %count, %taken
  br i1 %all.gone, label %done, label %wait
wait:
  call i32 @{GIVE_WAY}()
  br label %check
done:
  store atomic ptr null, ptr %posted seq_cst, align 8
  ret void
}}

; Take a seat at each call that is posted, until none has been for a while.
define void @serve(ptr %board) nounwind {{
entry:
  %posted = getelementptr %Board, ptr %board, i32 0, i32 1
  %free = getelementptr %Board, ptr %board, i32 0, i32 2
  atomicrmw add ptr %board, i64 1 seq_cst
  br label %look
look:
  %idle = phi i64 [0, %entry], [0, %help], [%longer, %wait]
  %seats = load atomic i64, ptr %free seq_cst, align 8
  %any = icmp sgt i64 %seats, 0
  br i1 %any, label %claim, label %wait
claim:
  %seat = atomicrmw sub ptr %free, i64 1 seq_cst
  %is.seated = icmp sgt i64 %seat, 0
  br i1 %is.seated, label %help, label %wait
help:
  %call = load atomic ptr, ptr %posted seq_cst, align 8
  call void @work(ptr %call, i64 %seat)
  %gone = getelementptr %Call, ptr %call, i32 0, i32 4
  atomicrmw add ptr %gone, i64 1 seq_cst
  br label %look
wait:
  call i32 @{GIVE_WAY}()
  %longer = add i64 %idle, 1
  %stays = icmp slt i64 %longer, {IDLE_TURNS}
  br i1 %stays, label %look, label %leave
leave:
  atomicrmw sub ptr %board, i64 1 seq_cst
  ret void
}}

declare i64 @llvm.smax.i64(i64, i64)
"""


class Board(ctypes.Structure):
    _fields_ = (("awake", ctypes.c_int64), ("call", ctypes.c_void_p), ("seats", ctypes.c_int64))


class Crew(NamedTuple):
    lead: Any  # (board, kernel, arrays, shares, seats for helpers)
    serve: Any  # (board)


@cache
def crew() -> Crew:
    board, count = ctypes.POINTER(Board), ctypes.c_int64
    prototypes = {
        "lead": ctypes.CFUNCTYPE(None, board, ctypes.c_void_p, ctypes.py_object, count, count),
        "serve": ctypes.CFUNCTYPE(None, board),
    }
    return Crew(*compile_module(TEXT, current_target(), prototypes))
