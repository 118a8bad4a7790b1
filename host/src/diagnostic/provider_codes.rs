super::code::codes! {}
