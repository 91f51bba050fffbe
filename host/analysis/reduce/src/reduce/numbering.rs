//! Numbers for operators, scopes and tracks that don't depend on the order in which a plugin met them.

use std::cmp::Ordering;

use wmk_plugin_api::{Operator, Profile, Shape, Subject};

pub struct Numbering {
    /// The plugin's operators in each row of the report. A row's place here is its id.
    pub rows: Vec<Vec<usize>>,
    /// The row of each of the plugin's operators.
    pub row_of: Vec<u32>,
    /// The plugin's tracks in the report's order.
    pub tracks: Vec<usize>,
    /// The report's index of each of the plugin's tracks.
    pub track_of: Vec<u32>,
    scope_keys: Vec<u32>,
}

impl Numbering {
    pub fn new(profile: &Profile) -> Self {
        let Profile { operators, scopes, tracks, .. } = profile;
        let identity = |index: usize| {
            let operator = &operators[index];
            (&operator.name, &operator.op_type, operator.class, operator.device)
        };
        let by_identity = sorted(operators.len(), |a, b| {
            identity(a).cmp(&identity(b)).then_with(|| compare_variants(&operators[a], &operators[b]))
        });
        let rows: Vec<_> = by_identity.chunk_by(|&a, &b| identity(a) == identity(b)).map(<[_]>::to_vec).collect();

        let scope = |index: usize| (scopes[index].kind, &scopes[index].name);
        let by_name = sorted(scopes.len(), |a, b| scope(a).cmp(&scope(b)));

        // The length comes before the name so that `queue 2` comes before `queue 10`.
        let track = |index: usize| {
            let name = &tracks[index].name;
            (tracks[index].kind, name.split(|letter: char| letter.is_ascii_digit()).next(), name.len(), name)
        };
        let track_order = sorted(tracks.len(), |a, b| track(a).cmp(&track(b)));
        Self {
            row_of: places(operators.len(), rows.iter().map(Vec::as_slice)),
            rows,
            track_of: places(tracks.len(), track_order.chunks(1)),
            tracks: track_order,
            scope_keys: places(scopes.len(), by_name.chunk_by(|&a, &b| scope(a) == scope(b))),
        }
    }

    /// A number below [`Self::keys`], shared by the operators of one row and by scopes of one name and kind.
    #[inline]
    pub fn key(&self, subject: Subject) -> usize {
        match subject.as_operator() {
            Some(operator) => self.scope_keys.len() + self.row_of[operator] as usize,
            None => subject.as_scope().map_or(0, |scope| self.scope_keys[scope] as usize),
        }
    }

    pub fn keys(&self) -> usize {
        self.scope_keys.len() + self.rows.len()
    }

    /// The id of the subject's row, if it is an operator.
    pub fn row(&self, subject: Subject) -> Option<u32> {
        subject.as_operator().map(|operator| self.row_of[operator])
    }
}

pub fn compare_shapes(a: &[Shape], b: &[Shape]) -> Ordering {
    fn key(shape: &Shape) -> (&[i64], Option<&str>) {
        (&shape.dims, shape.element_type.as_deref())
    }
    a.iter().map(key).cmp(b.iter().map(key))
}

fn compare_variants(a: &Operator, b: &Operator) -> Ordering {
    compare_shapes(&a.inputs, &b.inputs)
        .then_with(|| compare_shapes(&a.outputs, &b.outputs))
        .then_with(|| a.implementation.cmp(&b.implementation))
}

fn sorted(count: usize, compare: impl Fn(usize, usize) -> Ordering) -> Vec<usize> {
    let mut indices: Vec<_> = (0..count).collect();
    indices.sort_by(|&a, &b| compare(a, b));
    indices
}

/// For each index, the place of the group that holds it.
fn places<'a>(count: usize, groups: impl Iterator<Item = &'a [usize]>) -> Vec<u32> {
    let mut places = vec![0; count];
    for (place, group) in groups.enumerate() {
        group.iter().for_each(|&index| places[index] = place as u32);
    }
    places
}
