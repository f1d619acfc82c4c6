known=$(cat)
keep_files uncommitted
keep_strays
bundle work "$known" "$known"
