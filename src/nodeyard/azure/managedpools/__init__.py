"""Plans, checks and compares the agent pools that Cluster API Provider Azure (CAPZ) manages."""
