"""The student's side: finding the pool, asking its manager, the courier, and personal and throwaway pools."""
