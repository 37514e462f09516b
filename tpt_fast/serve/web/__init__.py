"""What any of our pages needs: access rules, headers, static files and a server. It knows nothing of classifying."""
