"""`work(launch, number)`: what one CPU thread runs. It takes runs of blocks until none is left."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from llvmlite import ir

from simtemu.codegen.code import POINTER, Pointer, SharedRoutine
from simtemu.codegen.float_mode import default_float_mode
from simtemu.codegen.lanes import Lanes, llvm_type, where
from simtemu.ir.types import BOOL, INT32, INT64, UINT32
from simtemu.lowering.records import DETAIL_WORDS, NO_LIMIT, RETIRE, BlockContext, LaunchRecord, Outcome
from simtemu.lowering.scheduling.signals import on_launching_thread, safepoint

_PATIENCE = 500 if sys.platform == "win32" else 500_000
"""Half a second by C's `clock`. Polling blocks run this long after a fault, in case a lower block faults."""
_SPINS = 200
"""How often the launching thread yields to busy workers before it naps between looks."""
_NAP_MICROSECONDS = 50


def worker_routine(blocks_wait: bool) -> SharedRoutine:
    return SharedRoutine(_work, None, (None, (INT64, 1)), {"blocks_wait": blocks_wait})


def _work(launch: Pointer, number: Lanes, *, blocks_wait: bool) -> None:
    _Worker(LaunchRecord.of(launch), number, blocks_wait).emit()


class _Worker:
    def __init__(self, record: LaunchRecord, number: Lanes, blocks_wait: bool) -> None:
        code = self.code = record.code
        self.record, self.number, self.blocks_wait = record, number, blocks_wait
        zero = code.lanes(0, INT64)
        self.spare, self.suspended, self.finished = code.cell(zero), code.cell(zero), code.cell(zero)

    def emit(self) -> None:
        code = self.code
        self.record[LaunchRecord.busy_workers].update_shared("add", code.lanes(1, INT64))
        with default_float_mode(code):
            self.take_blocks()
            if self.blocks_wait:
                self.finish_suspended()
        self.release(self.spare.get())
        self.hand_in_count()
        others = self.record[LaunchRecord.busy_workers].update_shared("sub", code.lanes(1, INT64)) - 1
        with code.when(others != 0), code.when(on_launching_thread(self.record)):
            self.await_other_workers()

    def hand_in_count(self) -> None:
        self.record[LaunchRecord.finished].update_shared("add", self.finished.get())
        self.finished.set(0)

    def await_other_workers(self) -> None:
        """Wait here, because at the threading layer's own barrier no signal handler could run."""
        code = self.code
        with code.count(NO_LIMIT) as looks:
            with code.when(self.record[LaunchRecord.busy_workers].load_shared(INT64, "seq_cst") == 0):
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
        """A worker begins with a share of its own, and then helps with the others.

        So in repeated launches it mostly gets the same blocks, whose data its caches still hold.
        """
        code, record, failed = self.code, self.record, self.code.label()
        blocks, batch = record.blocks, record.batch
        shares = blocks.like(1) if self.blocks_wait else record.shares  # Blocks mostly wait for lower ones.
        with code.count(shares) as turn, code.forever() as done:
            share = (self.number + turn) % shares
            first = share * blocks / shares + record[share + LaunchRecord.taken].update_shared("add", batch)
            left = (share + 1) * blocks / shares - first
            code.jump_if(left <= 0, done)
            with code.count(batch.min(left)) as index:
                self.start(first + index, failed)
            self.hand_in_count()  # After each batch, for the progress bar.
        code.place(failed)

    def start(self, position: Lanes, failed: ir.Block) -> None:
        code, order = self.code, self.record.order
        safepoint(self.record)
        block = code.cell(position)
        with code.when(order != 0, likely=False):
            block.set(Pointer.at(order).element(position, INT64).load(INT64))
        with code.when(block.get() <= self.record[LaunchRecord.limit].load_shared(INT64), likely=True):
            with code.when(self.spare.get() == 0, likely=False):
                self.allocate(failed)
            context = self.spare.get()
            self.spare.set(0)
            BlockContext.of(context).block = block.get()
            BlockContext.of(context).resume = code.lanes(0, INT64)
            if self.blocks_wait:
                self.resume_each()
            self.run(context)

    def finish_suspended(self) -> None:
        code = self.code
        noticed, since = code.cell(code.lanes(False, BOOL)), code.cell(code.lanes(0, UINT32))
        with code.forever() as done:
            code.jump_if(self.suspended.get() == 0, done)
            safepoint(self.record)
            with code.when(self.record[LaunchRecord.faulted].load_shared(INT64) != 0, likely=False):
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
            remaining.set(BlockContext.of(context).next)
            yield context

    def resume_each(self) -> None:
        with self.each_suspended() as context:
            self.run(context)

    def run(self, address: Lanes) -> None:
        """Run a block until it stops. Its context then joins the suspended ones, or becomes the spare."""
        code, context, end = self.code, BlockContext.of(address), self.code.label()
        outcome = self.call_block_function(context)
        finished = (outcome == Outcome.FINISHED).to(INT64)
        with code.when(outcome == Outcome.FAULTED, likely=False):
            code.call_outlined(_record_fault, None, self.record, context)
        if self.blocks_wait:
            with code.when(outcome == Outcome.SUSPENDED):
                context.next = self.suspended.get()
                self.suspended.set(address)
                code.jump(end)
            with code.when(finished != 0):  # At once, for grid barriers to see.
                self.record[LaunchRecord.first_finished].update_shared("umax", ~context.block)
                self.record[LaunchRecord.finished].update_shared("add", finished)
            self.release(self.spare.get())
        else:
            self.finished.set(self.finished.get() + finished)
        self.spare.set(address)
        code.place(end)

    def call_block_function(self, context: BlockContext) -> Lanes:
        builder, block = self.code.builder, context.block
        arguments = [self.record.value, context.value, block.value, self.number.value]
        signature = ir.FunctionType(llvm_type(INT64), [each.type for each in arguments])
        function = builder.inttoptr(self.record.function.value, signature.as_pointer())
        return Lanes(self.code, builder.call(function, arguments), INT64)

    def allocate(self, failed: ir.Block) -> None:
        code = self.code
        size = [code.lanes(1, INT64).value, (self.record.context_size + 64).value]
        allocation = Pointer(code, code.call_declared("calloc", POINTER, size)).address
        code.jump_if(allocation == 0, failed, likely=False)
        self.spare.set((allocation + 63) & -64)
        BlockContext.of(self.spare.get()).allocation = allocation

    def release(self, context: Lanes) -> None:
        with self.code.when(context != 0):
            BlockContext.of(context).resume = context.like(RETIRE)
            self.call_block_function(BlockContext.of(context))
            allocation = Pointer.at(BlockContext.of(context).allocation)
            self.code.call_declared("free", ir.VoidType(), [allocation.value])


def _record_fault(launch: Pointer, faulted: Pointer) -> None:
    """Keep the fault of the lowest block, and stop the blocks above it."""
    record, context = LaunchRecord.of(launch), BlockContext.of(faulted)
    code, lock = record.code, record[LaunchRecord.lock]
    one, block = code.lanes(1, INT64), context.block
    with code.forever() as locked:
        code.jump_if(lock.update_shared("xchg", one) == 0, locked)
    first = record[LaunchRecord.faulted].update_shared("xchg", one) == 0
    with code.when(first | (block < record.fault_block)):
        record.fault_block, record.fault_core = block, context.core
        record.fault_node, record.fault_thread = context.fault_node, context.fault_thread
        details = code.lanes(DETAIL_WORDS * INT64.size, INT64)
        record[LaunchRecord.fault_details].copy_from(context[BlockContext.fault_details], details)
    record[LaunchRecord.limit].update_shared("min", block)
    lock.update_shared("xchg", one.like(0))
