// Package recipes tests docs/recipes.md, docs/launchers.md and the files in docs/recipes.
//
// Plain tests run the recipes' messages in virtual time. Those tagged "external"
// run the programs themselves against "ecsq local", with the Python tools under
// $ECSQ_CI_TOOLS, and so do the smoke test and the imitations of launchers. The slow
// Prefect flow also needs the tag "prefect".
//
//	bash .ci/tools
//	ECSQ_CI_TOOLS=~/.cache/ecsq-ci go test -tags external -run 'Launcher|MWAA' ./shared/internal/test/recipes
//
// # Launchers
//
// The launchers' own packages are not installed. For each, a program in testdata/launchers
// makes its calls through real boto3, aiobotocore or the AWS CLI, under a real "ecsq wrap",
// and applies the launcher's own test of success, blind spots included. They imitate:
//
//   - Prefect's ECS worker, as of prefect-aws 0.7.6, against a real Prefect 3.6.23 server
//   - Airflow's operator and executor, as of the Amazon provider 8.28.0 and parts of later ones
//   - Dagster's EcsRunLauncher, as of 2024
//   - dask-cloudprovider, as of October 2025
//   - ecspresso 2.3.2
//
// With room for 4 tasks, each must see 20 of 20 succeed with their logs. It must see a
// failure for a task that never gets room and, but for Dask, for one that exits 3. MWAA's
// startup script is sourced, and Airflow's operator played with the variables that it exported.
package recipes
