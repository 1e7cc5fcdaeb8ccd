use sakeeper_engine::model::Size;
use std::time::Duration;

/// What a policy may use. Each field is a flag, which `--help` explains.
#[derive(Clone, Debug)]
pub struct Limits {
    pub max_module_size: Size,
    pub max_compile_memory: Size,
    pub compile_timeout: Duration,
    pub max_settings_size: Size,
    pub max_memory: Size,
    pub max_decision_size: Size,
    pub max_accounts: usize,
    pub max_fuel: u64,
    pub max_table_elements: u32,
    pub max_log_lines: usize,
}

// The shape of one instance. The pool is sized from these, so they are not flags.
pub const MEMORIES: u32 = 2;
pub const TABLES: u32 = 8;
pub const CORE_INSTANCES: u32 = 128;
pub const TABLE_SLOT: u32 = 1_000_000;
/// Each core instance gets its own copy of these, outside any table.
pub const PASSIVE_ELEMENTS: u64 = 10_000;

impl Limits {
    pub const DEFAULT: Self = Self {
        max_module_size: Size(64 << 20),
        max_compile_memory: Size(640 << 20),
        compile_timeout: Duration::from_secs(180),
        max_settings_size: Size(1 << 20),
        max_memory: Size(128 << 20),
        max_decision_size: Size(4 << 20),
        max_accounts: 1000,
        max_fuel: 400_000_000,
        max_table_elements: 100_000,
        max_log_lines: 100,
    };

    /// Loading the code takes twice its size, so this keeps that well under what compiling may take.
    pub(crate) fn max_compiled_size(&self) -> Size {
        Size(self.max_compile_memory.0 / 4)
    }
}
