//! Which types go together, and which signature fits a call.

use super::signatures::Signature;
use crate::types::Type;

#[derive(Clone, Copy, PartialEq)]
pub enum Rules {
    Kubernetes,
    /// `dyn(x)` has the type of `x`, but may still do what it is for: mix types in a list or a map,
    /// and compare numbers of different types.
    ThroughDyn,
}

impl Rules {
    /// The type that covers both, if they go together. `list(dyn)` covers `list(int)`.
    pub fn unify(self, left: Type, right: Type) -> Option<Type> {
        match (left, right) {
            (Type::Unknown, other) | (other, Type::Unknown) => Some(other),
            (Type::Dyn, _) | (_, Type::Dyn) => Some(Type::Dyn),
            (Type::List(left), Type::List(right)) => Some(Type::list(self.unify(*left, *right)?)),
            (Type::Optional(left), Type::Optional(right)) => {
                Some(Type::optional(self.unify(*left, *right)?))
            }
            (Type::Map(left_key, left_value), Type::Map(right_key, right_value)) => {
                let key = self.unify(*left_key, *right_key)?;
                Some(Type::map(key, self.unify(*left_value, *right_value)?))
            }
            _ if left == right => Some(left),
            _ if self == Self::ThroughDyn && left.is_number() && right.is_number() => {
                Some(Type::Dyn)
            }
            _ => None,
        }
    }

    /// The type of a call's result, if any signature fits. It is `dyn` if those that fit differ.
    pub fn result_type(self, signatures: &[Signature], args: &[Type]) -> Option<Type> {
        let mut results = signatures.iter().filter_map(|signature| self.apply(signature, args));
        let first = results.next()?;
        if results.all(|other| other == first) { Some(first) } else { Some(Type::Dyn) }
    }

    fn apply(self, signature: &Signature, args: &[Type]) -> Option<Type> {
        if signature.args.len() != args.len() {
            return None;
        }
        let mut parameter = Type::Unknown;
        for (expected, given) in signature.args.iter().zip(args) {
            self.fit(*expected, *given, &mut parameter)?;
        }
        Some(substitute(signature.result, parameter))
    }

    /// Fits one argument, and narrows down what the signature's type parameter stands for.
    fn fit(self, expected: Type, given: Type, parameter: &mut Type) -> Option<()> {
        match (expected, given) {
            (Type::Parameter, _) => *parameter = self.unify(*parameter, given)?,
            (Type::List(expected), Type::List(given))
            | (Type::Optional(expected), Type::Optional(given))
            | (Type::Map(expected, _), Type::Map(given, _)) => {
                self.fit(*expected, *given, parameter)?;
            }
            (
                Type::List(expected) | Type::Optional(expected) | Type::Map(expected, _),
                Type::Dyn,
            ) => self.fit(*expected, Type::Dyn, parameter)?,
            (Type::Dyn, _) | (_, Type::Dyn | Type::Unknown) => {}
            _ if expected == given => {}
            _ => return None,
        }
        Some(())
    }
}

/// Whether two elements may stand in one literal. Unlike elsewhere, `dyn` goes only with `dyn`.
pub fn is_same(left: Type, right: Type) -> bool {
    match (left, right) {
        (Type::Unknown, _) | (_, Type::Unknown) => true,
        (Type::List(left), Type::List(right)) | (Type::Optional(left), Type::Optional(right)) => {
            is_same(*left, *right)
        }
        (Type::Map(left_key, left_value), Type::Map(right_key, right_value)) => {
            is_same(*left_key, *right_key) && is_same(*left_value, *right_value)
        }
        _ => left == right,
    }
}

fn substitute(result: Type, parameter: Type) -> Type {
    match result {
        Type::Parameter => parameter,
        Type::List(element) => Type::list(substitute(*element, parameter)),
        Type::Optional(inner) => Type::optional(substitute(*inner, parameter)),
        _ => result,
    }
}
