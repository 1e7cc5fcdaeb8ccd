//! The functions, operators and methods that exist, with the types that Kubernetes gives them.

use crate::types::Type::{self, Bool, Bytes, Double, Dyn, Int, List, String, TypeName, Uint};
use cel::common::ast::operators::{
    ADD, DIVIDE, EQUALS, GREATER, GREATER_EQUALS, IN, LESS, LESS_EQUALS, LOGICAL_AND, LOGICAL_NOT,
    LOGICAL_OR, MODULO, MULTIPLY, NEGATE, NOT_EQUALS, SUBSTRACT,
};

const T: Type = Type::Parameter;
const LIST: Type = List(&T);
const MAP: Type = Type::Map(&T, &Dyn);
const OPTIONAL: Type = Type::Optional(&T);
const STRINGS: Type = List(&String);

pub struct Signature {
    /// For a method, the first is the receiver.
    pub args: &'static [Type],
    pub result: Type,
}

const fn takes(args: &'static [Type], result: Type) -> Signature {
    Signature { args, result }
}

/// Empty if there is no such function or operator.
pub fn of_function(name: &str) -> &'static [Signature] {
    match name {
        EQUALS | NOT_EQUALS => const { &[takes(&[T, T], Bool)] },
        LOGICAL_AND | LOGICAL_OR => const { &[takes(&[Bool, Bool], Bool)] },
        LOGICAL_NOT => const { &[takes(&[Bool], Bool)] },
        IN => const { &[takes(&[T, LIST], Bool), takes(&[T, MAP], Bool)] },
        LESS | LESS_EQUALS | GREATER | GREATER_EQUALS => {
            const {
                &[
                    takes(&[Int, Int], Bool),
                    takes(&[Int, Uint], Bool),
                    takes(&[Int, Double], Bool),
                    takes(&[Uint, Int], Bool),
                    takes(&[Uint, Uint], Bool),
                    takes(&[Uint, Double], Bool),
                    takes(&[Double, Int], Bool),
                    takes(&[Double, Uint], Bool),
                    takes(&[Double, Double], Bool),
                    takes(&[Bool, Bool], Bool),
                    takes(&[String, String], Bool),
                    takes(&[Bytes, Bytes], Bool),
                ]
            }
        }
        ADD => {
            const {
                &[
                    takes(&[Int, Int], Int),
                    takes(&[Uint, Uint], Uint),
                    takes(&[Double, Double], Double),
                    takes(&[String, String], String),
                    takes(&[Bytes, Bytes], Bytes),
                    takes(&[LIST, LIST], LIST),
                ]
            }
        }
        SUBSTRACT | MULTIPLY | DIVIDE => {
            const {
                &[
                    takes(&[Int, Int], Int),
                    takes(&[Uint, Uint], Uint),
                    takes(&[Double, Double], Double),
                ]
            }
        }
        MODULO => const { &[takes(&[Int, Int], Int), takes(&[Uint, Uint], Uint)] },
        NEGATE => const { &[takes(&[Int], Int), takes(&[Double], Double)] },
        "bool" => const { &[takes(&[Bool], Bool), takes(&[String], Bool)] },
        "bytes" => const { &[takes(&[Bytes], Bytes), takes(&[String], Bytes)] },
        "int" => {
            const {
                &[
                    takes(&[Int], Int),
                    takes(&[Uint], Int),
                    takes(&[Double], Int),
                    takes(&[String], Int),
                ]
            }
        }
        "uint" => {
            const {
                &[
                    takes(&[Int], Uint),
                    takes(&[Uint], Uint),
                    takes(&[Double], Uint),
                    takes(&[String], Uint),
                ]
            }
        }
        "double" => {
            const {
                &[
                    takes(&[Int], Double),
                    takes(&[Uint], Double),
                    takes(&[Double], Double),
                    takes(&[String], Double),
                ]
            }
        }
        "string" => {
            const {
                &[
                    takes(&[Int], String),
                    takes(&[Uint], String),
                    takes(&[Double], String),
                    takes(&[Bool], String),
                    takes(&[String], String),
                    takes(&[Bytes], String),
                ]
            }
        }
        "dyn" => const { &[takes(&[T], Dyn)] },
        "type" => const { &[takes(&[T], TypeName)] },
        "size" => {
            const {
                &[
                    takes(&[String], Int),
                    takes(&[Bytes], Int),
                    takes(&[LIST], Int),
                    takes(&[MAP], Int),
                ]
            }
        }
        "matches" => const { &[takes(&[String, String], Bool)] },
        "optional.none" => const { &[takes(&[], OPTIONAL)] },
        "optional.of" | "optional.ofNonZeroValue" => const { &[takes(&[T], OPTIONAL)] },
        "optional.unwrap" => const { &[takes(&[List(&OPTIONAL)], LIST)] },
        "sets.contains" | "sets.equivalent" | "sets.intersects" => {
            const { &[takes(&[LIST, LIST], Bool)] }
        }
        "strings.quote" => const { &[takes(&[String], String)] },
        _ => &[],
    }
}

/// Empty if there is no such method.
pub fn of_method(name: &str) -> &'static [Signature] {
    match name {
        "size" => {
            const {
                &[
                    takes(&[String], Int),
                    takes(&[Bytes], Int),
                    takes(&[LIST], Int),
                    takes(&[MAP], Int),
                ]
            }
        }
        "contains" | "startsWith" | "endsWith" | "matches" => {
            const { &[takes(&[String, String], Bool)] }
        }
        "lowerAscii" | "upperAscii" | "trim" | "reverse" => const { &[takes(&[String], String)] },
        "charAt" => const { &[takes(&[String, Int], String)] },
        "substring" => {
            const { &[takes(&[String, Int], String), takes(&[String, Int, Int], String)] }
        }
        "indexOf" | "lastIndexOf" => {
            const {
                &[
                    takes(&[String, String], Int),
                    takes(&[String, String, Int], Int),
                    takes(&[LIST, T], Int),
                ]
            }
        }
        "replace" => {
            const {
                &[
                    takes(&[String, String, String], String),
                    takes(&[String, String, String, Int], String),
                ]
            }
        }
        "split" | "findAll" => {
            const { &[takes(&[String, String], STRINGS), takes(&[String, String, Int], STRINGS)] }
        }
        "find" => const { &[takes(&[String, String], String)] },
        "join" => const { &[takes(&[STRINGS], String), takes(&[STRINGS, String], String)] },
        "format" => const { &[takes(&[String, LIST], String)] },
        "isSorted" => {
            const {
                &[
                    takes(&[List(&Int)], Bool),
                    takes(&[List(&Uint)], Bool),
                    takes(&[List(&Double)], Bool),
                    takes(&[List(&Bool)], Bool),
                    takes(&[List(&String)], Bool),
                    takes(&[List(&Bytes)], Bool),
                ]
            }
        }
        "min" | "max" => {
            const {
                &[
                    takes(&[List(&Int)], Int),
                    takes(&[List(&Uint)], Uint),
                    takes(&[List(&Double)], Double),
                    takes(&[List(&Bool)], Bool),
                    takes(&[List(&String)], String),
                    takes(&[List(&Bytes)], Bytes),
                ]
            }
        }
        "sum" => {
            const {
                &[
                    takes(&[List(&Int)], Int),
                    takes(&[List(&Uint)], Uint),
                    takes(&[List(&Double)], Double),
                ]
            }
        }
        "first" | "last" => const { &[takes(&[LIST], OPTIONAL)] },
        "unwrapOpt" => const { &[takes(&[List(&OPTIONAL)], LIST)] },
        "hasValue" => const { &[takes(&[OPTIONAL], Bool)] },
        "value" => const { &[takes(&[OPTIONAL], T)] },
        "or" => const { &[takes(&[OPTIONAL, OPTIONAL], OPTIONAL)] },
        "orValue" => const { &[takes(&[OPTIONAL, T], T)] },
        _ => &[],
    }
}

/// For a function that Kubernetes has and sakeeper does not, what it belongs to.
pub fn missing_library(name: &str) -> Option<&'static str> {
    let package_or_name = name.split('.').next().unwrap_or(name);
    match package_or_name {
        "quantity" | "isQuantity" => Some("quantity library"),
        "url" | "isURL" => Some("URL library"),
        "ip" | "isIP" | "cidr" | "isCIDR" => Some("IP and CIDR libraries"),
        "semver" | "isSemver" => Some("semver library"),
        "timestamp" | "duration" => Some("timestamps and durations"),
        "format" if name != "format" => Some("format library"),
        "lists" | "distinct" | "flatten" | "slice" | "sort" | "sortBy" => {
            Some("extended list library")
        }
        _ => None,
    }
}
