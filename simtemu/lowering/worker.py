"""`work(launch, number)`: what one CPU thread runs. It takes runs of blocks until none is left."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from llvmlite import ir

from simtemu.ir.types import BOOL, INT32, INT64, UINT32
from simtemu.lowering.frames import word
from simtemu.lowering.layout import DETAIL_WORDS, NO_LIMIT, RETIRE, Context, Launch, Outcome
from simtemu.lowering.signals import on_launching_thread, safepoint
from simtemu.numerics.code import POINTER, Pointer
from simtemu.numerics.float_mode import default_float_mode
from simtemu.numerics.lanes import Lanes, llvm_type, where

_PATIENCE = 500 if sys.platform == "win32" else 500_000
"""Half a second by C's `clock`: what polling blocks get after a fault, in case a lower one faults too."""
_SPINS = 200
"""How often the launching thread yields to busy workers before it naps between looks."""
_NAP_MICROSECONDS = 50


def work(record: Pointer, number: Lanes, *, blocks_wait: bool) -> None:
    _Worker(record, number, blocks_wait).emit()


class _Worker:
    def __init__(self, record: Pointer, number: Lanes, blocks_wait: bool) -> None:
        code = self.code = record.code
        self.record, self.number, self.blocks_wait = record, number, blocks_wait
        zero = code.lanes(0, INT64)
        self.spare, self.suspended, self.finished = code.cell(zero), code.cell(zero), code.cell(zero)

    def field(self, index: Launch) -> Pointer:
        return word(self.record, index)

    def emit(self) -> None:
        code = self.code
        self.field(Launch.BUSY_WORKERS).update_shared("add", code.lanes(1, INT64))
        with default_float_mode(code):
            self.take_blocks()
            if self.blocks_wait:
                self.finish_suspended()
        self.release(self.spare.get())
        self.field(Launch.FINISHED).update_shared("add", self.finished.get())
        others = self.field(Launch.BUSY_WORKERS).update_shared("sub", code.lanes(1, INT64)) - 1
        with code.when(others != 0), code.when(on_launching_thread(self.record)):
            self.await_other_workers()

    def await_other_workers(self) -> None:
        """Wait here, because at the threading layer's own barrier no signal handler could run."""
        code = self.code
        with code.count(NO_LIMIT) as looks:
            with code.when(self.field(Launch.BUSY_WORKERS).load_shared(INT64, "seq_cst") == 0):
                code.finish()
            safepoint(self.record)
            if sys.platform == "win32":
                code.call_declared("Sleep", ir.VoidType(), [(looks > _SPINS).to(UINT32).value])
            else:
                code.call_declared("sched_yield", llvm_type(INT32), [])
                with code.when(looks > _SPINS):
                    code.call_declared(
                        "usleep", llvm_type(INT32), [code.lanes(_NAP_MICROSECONDS, UINT32).value]
                    )

    def take_blocks(self) -> None:
        code = self.code
        blocks, run, order = (
            self.field(index).load(INT64) for index in (Launch.BLOCKS, Launch.RUN, Launch.ORDER)
        )
        with code.forever() as done:
            first = self.field(Launch.NEXT).update_shared("add", run)
            code.jump_if(first >= blocks, done)
            with code.count(run.min(blocks - first)) as index:
                safepoint(self.record)
                block = code.cell(first + index)
                with code.when(order != 0, likely=False):
                    block.set(Pointer.at(order).element(block.get(), INT64).load(INT64))
                with code.when(block.get() <= self.field(Launch.LIMIT).load_shared(INT64), likely=True):
                    with code.when(self.spare.get() == 0, likely=False):
                        self.allocate(done)
                    context = self.spare.get()
                    self.spare.set(0)
                    word(Pointer.at(context), Context.BLOCK).store(block.get())
                    word(Pointer.at(context), Context.RESUME).store(code.lanes(0, INT64))
                    if self.blocks_wait:
                        self.resume_each()
                    self.run(context)

    def finish_suspended(self) -> None:
        code = self.code
        noticed, since = code.cell(code.lanes(False, BOOL)), code.cell(code.lanes(0, UINT32))
        with code.forever() as done:
            code.jump_if(self.suspended.get() == 0, done)
            safepoint(self.record)
            with code.when(self.field(Launch.FAULTED).load_shared(INT64) != 0, likely=False):
                now = Lanes(code, code.call_declared("clock", llvm_type(UINT32), []), UINT32)
                since.set(where(noticed.get(), since.get(), now))
                noticed.set(True)
                with code.when(now - since.get() > _PATIENCE), self.each_suspended() as context:
                    self.release(context)
            self.resume_each()
            if sys.platform != "win32":  # The block we wait for may need this core.
                code.call_declared("sched_yield", llvm_type(INT32), [])

    @contextmanager
    def each_suspended(self) -> Iterator[Lanes]:
        """Take each block off the list."""
        code = self.code
        remaining = code.cell(self.suspended.get())
        self.suspended.set(0)
        with code.forever() as done:
            context = remaining.get()
            code.jump_if(context == 0, done)
            remaining.set(word(Pointer.at(context), Context.NEXT).load(INT64))
            yield context

    def resume_each(self) -> None:
        with self.each_suspended() as context:
            self.run(context)

    def run(self, address: Lanes) -> None:
        """Run a block until it stops. Its context then joins the suspended ones, or becomes the spare."""
        code, context, end = self.code, Pointer.at(address), self.code.label()
        outcome = self.call_block_function(context)
        finished = (outcome == Outcome.FINISHED).to(INT64)
        with code.when(outcome == Outcome.FAULTED, likely=False):
            code.call_outlined(_record_fault, None, self.record, context)
        if self.blocks_wait:
            with code.when(outcome == Outcome.SUSPENDED):
                word(context, Context.NEXT).store(self.suspended.get())
                self.suspended.set(address)
                code.jump(end)
            with code.when(finished != 0):  # At once, for grid barriers to see.
                self.field(Launch.FIRST_FINISHED).update_shared(
                    "umax", ~word(context, Context.BLOCK).load(INT64)
                )
                self.field(Launch.FINISHED).update_shared("add", finished)
            self.release(self.spare.get())
        else:
            self.finished.set(self.finished.get() + finished)
        self.spare.set(address)
        code.place(end)

    def call_block_function(self, context: Pointer) -> Lanes:
        builder, block = self.code.builder, word(context, Context.BLOCK).load(INT64)
        arguments = [self.record.value, context.value, block.value, self.number.value]
        signature = ir.FunctionType(llvm_type(INT64), [each.type for each in arguments])
        function = builder.inttoptr(self.field(Launch.FUNCTION).load(INT64).value, signature.as_pointer())
        return Lanes(self.code, builder.call(function, arguments), INT64)

    def allocate(self, failed: ir.Block) -> None:
        code = self.code
        size = [code.lanes(1, INT64).value, (self.field(Launch.CONTEXT_SIZE).load(INT64) + 64).value]
        allocation = Pointer(code, code.call_declared("calloc", POINTER, size)).address
        code.jump_if(allocation == 0, failed, likely=False)
        self.spare.set((allocation + 63) & -64)
        word(Pointer.at(self.spare.get()), Context.ALLOCATION).store(allocation)

    def release(self, context: Lanes) -> None:
        with self.code.when(context != 0):
            word(Pointer.at(context), Context.RESUME).store(context.like(RETIRE))
            self.call_block_function(Pointer.at(context))
            allocation = Pointer.at(word(Pointer.at(context), Context.ALLOCATION).load(INT64))
            self.code.call_declared("free", ir.VoidType(), [allocation.value])


def _record_fault(record: Pointer, context: Pointer) -> None:
    """Keep the fault of the lowest block, and stop the blocks above it."""
    code, lock = record.code, word(record, Launch.LOCK)
    one, block = code.lanes(1, INT64), word(context, Context.BLOCK).load(INT64)
    with code.forever() as locked:
        code.jump_if(lock.update_shared("xchg", one) == 0, locked)
    first = word(record, Launch.FAULTED).update_shared("xchg", one) == 0
    with code.when(first | (block < word(record, Launch.FAULT_BLOCK).load(INT64))):
        word(record, Launch.FAULT_BLOCK).store(block)
        with code.count(2 + DETAIL_WORDS) as index:
            copied = word(context, Context.FAULT_NODE).element(index, INT64).load(INT64)
            word(record, Launch.FAULT_NODE).element(index, INT64).store(copied)
    word(record, Launch.LIMIT).update_shared("min", block)
    lock.update_shared("xchg", one.like(0))
