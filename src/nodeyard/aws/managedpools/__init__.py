"""EKS managed node groups as Cluster API describes them: the schema, the plan, the rules and the table of edits."""
