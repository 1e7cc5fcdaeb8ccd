//! The engine, with room set aside for a fixed number of instances of a fixed shape.

use crate::engine_config::engine_config;
use crate::limits::{CORE_INSTANCES, MEMORIES, TABLE_SLOT, TABLES};
use wasmtime::{Enabled, Engine, PoolingAllocationConfig};

/// The calls that may run on other threads at once, the async thread's own call, and a spare.
const POOL_SLOTS: u32 = 8;

/// It refuses to compile or load a component that would not fit a slot.
pub fn pooled_engine() -> wasmtime::Result<Engine> {
    Engine::new(engine_config().allocation_strategy(pool()))
}

fn pool() -> PoolingAllocationConfig {
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(POOL_SLOTS)
        .max_memories_per_component(MEMORIES)
        .max_memories_per_module(MEMORIES)
        .total_memories(POOL_SLOTS * MEMORIES)
        .max_tables_per_component(TABLES)
        .max_tables_per_module(TABLES)
        .total_tables(POOL_SLOTS * TABLES)
        .table_elements(TABLE_SLOT as usize)
        .max_core_instances_per_component(CORE_INSTANCES)
        .total_core_instances(POOL_SLOTS * CORE_INSTANCES)
        .max_component_instance_size(8 << 20)
        .max_core_instance_size(8 << 20)
        // Wiping the few pages that a call dirtied is cheaper than faulting them in again.
        .linear_memory_keep_resident(256 << 10)
        .table_keep_resident(4 << 10)
        .pagemap_scan(Enabled::Auto);
    pool
}
