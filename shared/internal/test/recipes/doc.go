// Package recipes tests docs/recipes.md, docs/launchers.md and the files in docs/recipes.
//
// Plain tests run the recipes' messages in virtual time. Those tagged "external"
// run the programs themselves against "ecsq local", with the Python tools under
// $ECSQ_CI_TOOLS, and so do the smoke test and the imitations of launchers. The slow
// Prefect flow also needs the tag "prefect".
package recipes
