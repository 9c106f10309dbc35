"""From answers to text and files: the report and the exports."""
